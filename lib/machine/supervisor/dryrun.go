package supervisor

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"leadline/lib/base/options"
	"leadline/lib/base/stored"
)

// dryRunTimeout allows for a slow machine that reads a large program from its disk.
const dryRunTimeout = time.Minute

// Nowhere is a path that cannot exist. A program that fails on it has got that far.
const Nowhere = "/dev/null/dry-run"

// DryRun is how to have a program check its settings and exit. Only the program knows which flags,
// fields and feature gates its release has. The zero value suits one that parses them before it acts on --version.
type DryRun struct {
	Args []string `json:"args,omitempty"`
	// Extra is the operator's part of its configuration, in which an unknown field is an error.
	Extra options.Document `json:"extra,omitempty"`
}

// unknownField is how Kubernetes logs one, before it goes on without it.
var unknownField = regexp.MustCompile(`unknown field \\?"([^"\\]+)`)

// Objection implements Daemon.
func (Pebble) Objection(ctx context.Context, process Process, files []File, how DryRun) string {
	scratch, err := os.MkdirTemp("", "leadline-dry-run-")
	if err != nil {
		return ""
	}
	defer os.RemoveAll(scratch)
	args := slices.Clone(process.Command[1:])
	for i, file := range files {
		copied := File{Path: filepath.Join(scratch, fmt.Sprint(i, filepath.Ext(file.Path))), Content: file.Content}
		if write([]File{copied}) != nil {
			return ""
		}
		for j := range args {
			args[j] = strings.Replace(args[j], "="+file.Path, "="+copied.Path, 1)
		}
	}
	if args = append(args, how.Args...); len(how.Args) == 0 {
		args = append(args, "--version")
	}
	ctx, cancel := context.WithTimeout(ctx, dryRunTimeout)
	defer cancel()
	run := exec.CommandContext(ctx, process.Command[0], args...)
	run.Env = []string{"PATH=" + os.Getenv("PATH")}
	output, err := run.CombinedOutput()
	_, failed := errors.AsType[*exec.ExitError](err)
	return how.objection(string(output), failed && ctx.Err() == nil)
}

func (d DryRun) objection(output string, failed bool) string {
	if said := lastError(strings.Split(output, "\n")); failed && !strings.Contains(said, Nowhere) {
		// kubelet puts the cause between a long preamble and its whole configuration.
		said, _, _ = strings.Cut(said, ", path: &")
		if _, cause, found := strings.Cut(said, ", error: "); found {
			return cause
		}
		return said
	}
	for _, field := range unknownField.FindAllStringSubmatch(output, -1) {
		if path, _, _ := strings.Cut(field[1], "["); d.Extra.Sets(path) {
			return fmt.Sprintf("unknown field %q", field[1])
		}
	}
	return ""
}

// Objection returns what another payload's programs say against the settings of those that run.
// other gives the path of a program's counterpart, or "".
func (s *Supervisor) Objection(ctx context.Context, other func(program string) string) string {
	for _, name := range names(s.Paths) {
		r, _, _ := stored.Load[record](recordFile(s.Paths, name))
		if len(r.Command) == 0 || r.Command[0] != s.Paths.Program(name) || other(name) == "" {
			continue
		}
		process := Process{Name: name, Command: append([]string{other(name)}, r.Command[1:]...)}
		if said := s.Daemon.Objection(ctx, process, nil, r.DryRun); said != "" {
			return fmt.Sprintf("%s rejects %s: %s", name, cmp.Or(changedOptions(r.Running, nil), "its settings"), said)
		}
	}
	return ""
}

// Sum changes whenever a program is started with other settings.
func (s *Supervisor) Sum() string {
	sum := sha256.New()
	for _, name := range names(s.Paths) {
		r, _, _ := stored.Load[record](recordFile(s.Paths, name))
		fmt.Fprintln(sum, r.Sum)
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}
