// Package supervisor keeps a unit's programs running under Pebble, restarts one
// only when what it runs or reads has changed, and goes back to the last good
// settings when a program rejects new ones.
package supervisor

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"

	"leadline/lib/base/options"
	"leadline/lib/base/rotation"
)

// Service is a program to keep running.
type Service struct {
	// Name is unique on the machine.
	Name    string
	Program string
	// Revision identifies the program's content.
	Revision string
	// Release is the version of the payload that the program comes from.
	Release string
	Args    options.Args
	// StartArgs are passed too, but a change in them alone restarts nothing.
	StartArgs options.Args
	Env       map[string]string
	// Files are written just before the program starts. They hold no secret.
	Files []File
	// Inputs are other files that it reads only when it starts.
	Inputs []string
	// Steps are those of the rotations that its files are up to date with. Each restarts it.
	Steps rotation.Steps
	// Overrides are the operator's settings, which the program may reject.
	Overrides []Override
	// Refusal is the charm's own objection to them. The last good ones then serve, and a program that has none does not start.
	Refusal error
	Health  Health
	DryRun  DryRun
	// Mend, if set, is told why the program exits, and reports whether it has removed that cause.
	Mend func(complaint string) bool
	// Permit, if set, is asked before a program is restarted, unless that is down.
	Permit func(context.Context) error
}

// File is a file that only root may read.
type File struct {
	Path    string `json:"path"`
	Content string `json:"content"`
}

// Override is what one option adds to a Service. Its arguments are merged with
// the service's own, and its files replace those of the same path.
type Override struct {
	Option string       `json:"option"`
	Args   options.Args `json:"args,omitempty"`
	Files  []File       `json:"files,omitempty"`
}

// Over returns a file as the override leaves it.
func (o Override) Over(file File) File {
	if i := slices.IndexFunc(o.Files, func(own File) bool { return own.Path == file.Path }); i >= 0 {
		return o.Files[i]
	}
	return file
}

// Overlay returns a JSON configuration file, and the override that merges an
// option's document over it.
func Overlay[T any](path string, config T, option string, document options.Document) (File, Override, error) {
	base, err := json.MarshalIndent(config, "", "  ")
	override := Override{Option: option}
	if err == nil && len(document) > 0 {
		var merged []byte
		merged, err = document.Over(base)
		override.Files = []File{{Path: path, Content: string(merged)}}
	}
	return File{Path: path, Content: string(base)}, override, err
}

// Process is a Service with its overrides applied.
type Process struct {
	Name    string
	Command []string
	Env     map[string]string
}

// extends reports whether p is the other process with so many arguments more.
func (p Process) extends(other Process, more int) bool {
	return len(p.Command) == len(other.Command)+more && slices.Equal(p.Command[:len(other.Command)], other.Command) && maps.Equal(p.Env, other.Env)
}

// overrides returns those that say something, in a form that compares equal to
// what was stored.
func (s Service) overrides() []Override {
	var overrides []Override
	for _, o := range s.Overrides {
		if len(o.Args)+len(o.Files) > 0 {
			overrides = append(overrides, Override{Option: o.Option, Args: append(options.Args(nil), o.Args...), Files: append([]File(nil), o.Files...)})
		}
	}
	return overrides
}

// render returns what to run and write, and a sum of all that calls for a restart.
func (s Service) render(overrides []Override) (process Process, files []File, sum string, err error) {
	args, files := s.Args, slices.Clone(s.Files)
	for _, override := range overrides {
		args = args.Merge(override.Args)
		for _, file := range override.Files {
			files = append(slices.DeleteFunc(files, func(f File) bool { return f.Path == file.Path }), file)
		}
	}
	read := slices.Clone(files)
	for _, path := range s.Inputs {
		content, err := os.ReadFile(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return Process{}, nil, "", err
		}
		read = append(read, File{Path: path, Content: string(content)})
	}
	process = Process{Name: s.Name, Command: append([]string{s.Program}, args.Strings()...), Env: s.Env}
	hash := sha256.New()
	err = json.NewEncoder(hash).Encode(struct {
		Process  Process
		Revision string
		Read     []File
		Steps    rotation.Steps `json:",omitzero"`
	}{process, s.Revision, read, s.Steps})
	process.Command = append(process.Command, s.StartArgs.Strings()...)
	return process, files, hex.EncodeToString(hash.Sum(nil)), err
}

// changedOptions names the options whose overrides differ from the good ones.
func changedOptions(overrides, good []Override) string {
	var names []string
	for _, pair := range [][2][]Override{{overrides, good}, {good, overrides}} {
		for _, override := range pair[0] {
			same := func(other Override) bool { return reflect.DeepEqual(other, override) }
			if !slices.ContainsFunc(pair[1], same) && !slices.Contains(names, override.Option) {
				names = append(names, override.Option)
			}
		}
	}
	return strings.Join(names, " or ")
}
