package tree

import (
	"regexp"
	"strings"
	"testing"
)

// TestDocumentedCommandsNameWhatExists holds each `juju run` and `juju config` in the manual to the charms' own files.
func TestDocumentedCommandsNameWhatExists(t *testing.T) {
	type action struct{ Params map[string]struct{} }
	type config struct{ Options map[string]struct{} }
	command := regexp.MustCompile("juju (?:run|config) (?:kubernetes-)?(master|worker|etcd|cloud-integrator)(?:/\\w+ ([a-z][a-z-]*))?([^`#|\n]*)")
	setting, quoted := regexp.MustCompile(` ([a-z][\w-]*)=`), regexp.MustCompile(`'[^']*'?|"[^"]*"`)
	seen := 0
	for _, page := range files(t, ".md") {
		for _, match := range command.FindAllStringSubmatch(read(t, page), -1) {
			seen++
			folder, known := "charms/"+match[1], decode[config](t, "charms/"+match[1]+"/config.yaml").Options
			if strings.HasPrefix(match[0], "juju run") {
				declared, exists := decode[map[string]action](t, folder+"/actions.yaml")[match[2]]
				if known = declared.Params; !exists {
					t.Errorf("%s: %s: there is no such action", page, match[0])
				}
			}
			for _, name := range setting.FindAllStringSubmatch(quoted.ReplaceAllString(match[3], ""), -1) {
				if _, exists := known[name[1]]; !exists {
					t.Errorf("%s: %s: there is no %s", page, match[0], name[1])
				}
			}
		}
	}
	if seen < 30 {
		t.Errorf("found only %d commands", seen)
	}
}
