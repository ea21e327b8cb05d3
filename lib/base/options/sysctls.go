package options

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	commentLine = regexp.MustCompile(`(?m)^[ \t]*[#;].*$`)
	assignment  = regexp.MustCompile(`(?:^|[\s,;])([^\s,;=:{]+)[ \t]*=`)
	// In a dotted key a slash stands for a dot in a file name, as in flannel/1.
	// No part can be empty or all dots, so a key cannot leave /proc/sys.
	sysctlKey = regexp.MustCompile(`^[\w-]+(\.[\w-]+(/[\w-]+)*)+$`)
)

// Sysctls reads kernel settings, as a YAML map or as key=value pairs in a list
// or in the form of sysctl.conf. Keys come back in their dotted form.
func Sysctls(text string) (map[string]string, error) {
	text, err := clean(text)
	if err != nil {
		return nil, err
	}
	pairs := unquote(strings.TrimSpace(commentLine.ReplaceAllString(text, "")))
	if keys := assignment.FindAllStringSubmatchIndex(pairs, -1); len(keys) > 0 && keys[0][0] == 0 {
		return sysctlPairs(pairs, keys)
	}
	return sysctlMap(text)
}

// sysctlPairs takes all text between two keys as a value, since values such as
// "1024 65535" and "80,443" hold the separators themselves.
func sysctlPairs(text string, keys [][]int) (map[string]string, error) {
	settings := map[string]string{}
	for i, key := range keys {
		end := len(text)
		if i+1 < len(keys) {
			end = keys[i+1][0]
		}
		value, stray, _ := strings.Cut(strings.TrimRightFunc(text[key[1]:end], isSeparator), "\n")
		if stray != "" {
			return nil, fmt.Errorf("%s is not key=value", quote(strings.TrimSpace(stray)))
		}
		value, _, _ = strings.Cut(value, " #")
		if err := addSysctl(settings, text[key[2]:key[3]], unquote(strings.TrimSpace(value))); err != nil {
			return nil, err
		}
	}
	return settings, nil
}

func sysctlMap(text string) (map[string]string, error) {
	root, err := parseMapping(text)
	if err != nil {
		return nil, err
	}
	settings := map[string]string{}
	for pair := range slices.Chunk(root.Content, 2) {
		key, value := follow(pair[0]), follow(pair[1])
		if value.Kind != yaml.ScalarNode || value.ShortTag() == "!!null" {
			return nil, fmt.Errorf("line %d: %s needs one plain value", key.Line, quote(key.Value))
		}
		if err := addSysctl(settings, key.Value, value.Value); err != nil {
			return nil, fmt.Errorf("line %d: %w", key.Line, err)
		}
	}
	return settings, nil
}

func addSysctl(settings map[string]string, typed, value string) error {
	key := typed
	if at := strings.IndexAny(key, "./"); at >= 0 && key[at] == '/' {
		key = strings.NewReplacer(".", "/", "/", ".").Replace(key)
	}
	if !sysctlKey.MatchString(key) {
		return fmt.Errorf("%s is not a sysctl name such as vm.swappiness", quote(typed))
	}
	value = strings.Join(strings.Fields(value), " ")
	switch strings.ToLower(value) {
	case "":
		return fmt.Errorf("%s has no value", quote(typed))
	case "true":
		value = "1"
	case "false":
		value = "0"
	}
	if earlier, ok := settings[key]; ok && earlier != value {
		return fmt.Errorf("%s has two values", quote(typed))
	}
	settings[key] = value
	return nil
}
