package charts

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"leadline/lib/addons"
	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
	"leadline/lib/base/options"
	"leadline/lib/base/reason"
	"leadline/lib/kube"
)

const (
	program = "render-chart"
	// renderTimeout ends a template that never does.
	renderTimeout = 30 * time.Second
)

var (
	// inTemplate finds the places in Helm's error, of which the last is the innermost.
	inTemplate = regexp.MustCompile(`([\w./@-]+/templates/[\w./@-]+):(\d+)(?::\d+)?\)?:?`)
	// againstSchema finds the first value that breaks the chart's schema.
	againstSchema = regexp.MustCompile(`- at '([^']*)': (.*)`)
)

// Helm returns the Renderer of a master.
func Helm(paths layout.Paths) Renderer {
	return func(ctx context.Context, chart addons.Chart, revision int) (files map[string]string, err error) {
		if !disk.Exists(paths.Program(program)) {
			return nil, reason.Blocked(addons.CodeInvalid, "%s is a chart, and the payload has no Helm", chart.Package.Name).WithFix("upgrade to a newer one")
		}
		values, err := addons.ParseValues(chart.Values)
		if err != nil {
			return nil, err
		}
		folder, err := os.MkdirTemp("", "leadline-chart-")
		if err != nil {
			return nil, err
		}
		defer os.RemoveAll(folder)
		file := filepath.Join(folder, "chart.tgz")
		if err := os.WriteFile(file, chart.Package.Data, disk.Private); err != nil {
			return nil, err
		}
		ctx, cancel := context.WithTimeout(ctx, renderTimeout)
		defer cancel()
		run := exec.CommandContext(ctx, paths.Program(program), "-kubeconfig", kube.KubeconfigFile(paths, "admin"),
			"-name", chart.Release, "-namespace", chart.Namespace, "-revision", strconv.Itoa(revision), file)
		var said bytes.Buffer
		run.Stdin, run.Stderr, run.Env = bytes.NewReader(values), &said, []string{}
		output, err := run.Output()
		if _, exited := errors.AsType[*exec.ExitError](err); exited && ctx.Err() != nil {
			return nil, reason.Blocked(addons.CodeInvalid, "%s does not render within %s", chart.Package.Name, renderTimeout)
		} else if exited {
			return nil, explain(chart, strings.TrimSpace(said.String()))
		} else if err != nil {
			return nil, err
		}
		return files, json.Unmarshal(output, &files)
	}
}

// explain puts the file and the line before the gist of Helm's error.
func explain(chart addons.Chart, said string) *reason.Reason {
	where, what := chart.Package.Name, said
	if value := againstSchema.FindStringSubmatch(said); value != nil {
		keys := strings.FieldsFunc(value[1], func(r rune) bool { return r == '/' })
		what = strings.TrimPrefix(strings.Join(keys, ".")+": "+value[2], ": ")
		if line := lineOf(chart.Values.Data, keys); line > 0 {
			where = fmt.Sprintf("%s, line %d", chart.Values.Name, line)
		}
	} else if places := inTemplate.FindAllStringSubmatchIndex(said, -1); places != nil {
		last := places[len(places)-1]
		where, what = fmt.Sprintf("%s, line %s", said[last[2]:last[3]], said[last[4]:last[5]]), said[last[1]:]
		if _, gist, found := strings.Cut(what, ">:"); found {
			what = gist
		}
	}
	return reason.Blocked(addons.CodeInvalid, "%s: %s", where, strings.TrimSpace(what)).WithDetail("%s: %s", chart.Package.Name, said)
}

// lineOf returns the line of a value, or 0 if the file does not give it.
func lineOf(values []byte, keys []string) (line int) {
	var root yaml.Node
	if yaml.Unmarshal([]byte(options.Text(values)), &root) != nil || len(root.Content) == 0 {
		return 0
	}
	node := root.Content[0]
	line = node.Line
	for _, key := range keys {
		var next *yaml.Node
		if i, err := strconv.Atoi(key); node.Kind == yaml.SequenceNode && err == nil && i < len(node.Content) {
			next, line = node.Content[i], node.Content[i].Line
		}
		for pair := range slices.Chunk(node.Content, 2) {
			if node.Kind == yaml.MappingNode && pair[0].Value == key {
				next, line = pair[1], pair[0].Line
			}
		}
		if node = next; node == nil {
			return 0
		}
	}
	return line
}
