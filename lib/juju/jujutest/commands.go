package jujutest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/juju/gnuflag"

	"leadline/lib/juju"
)

// maxArgument is the longest argument that Linux passes to a program.
const maxArgument = 128<<10 - 1

// The hook commands that tests elsewhere look for, or have fail.
const (
	AddSecret = "secret-add"
	GetSecret = "secret-get"
)

var errNotLeader = errors.New("this unit is not the leader")

// call is a hook command's parsed arguments, and what it prints.
type call struct {
	args  []string
	flags *gnuflag.FlagSet
	stdin []byte
	out   []byte
	// wrote is whether the command counts as a write.
	wrote bool
}

func (c *call) flag(name string) string { return c.flags.Lookup(name).Value.String() }

func (c *call) is(name string) bool { return c.flag(name) == "true" }

func (c *call) print(value any) (err error) {
	if c.flag("format") != "json" {
		return errors.New("jujutest prints only --format=json")
	}
	c.out, err = json.Marshal(value)
	c.out = append(c.out, '\n')
	return err
}

// command is a hook command, with the flags and arguments that it takes here.
type command struct {
	run func(*session, *call) error
	// flags are separated by spaces. One that takes a value ends in "=".
	flags       string
	least, most int
	writes      bool
}

func commands() map[string]command {
	const many = 1 << 16
	return map[string]command{
		"action-fail":             {run: inAction((*session).actionFail), least: 1, most: 1},
		"action-get":              {run: inAction((*session).actionGet), flags: "format="},
		"action-log":              {run: inAction((*session).actionLog), least: 1, most: many},
		"action-set":              {run: inAction((*session).actionSet), most: many},
		"application-version-set": {run: (*session).versionSet, least: 1, most: 1, writes: true},
		"close-port":              {run: (*session).closePort, least: 1, most: 1, writes: true},
		"config-get":              {run: (*session).configGet, flags: "format="},
		"credential-get":          {run: (*session).credentialGet, flags: "format="},
		"goal-state":              {run: (*session).goalState, flags: "format="},
		"is-leader":               {run: (*session).isLeader, flags: "format="},
		"juju-log":                {run: (*session).jujuLog, flags: "log-level=", least: 1, most: many},
		"network-get":             {run: (*session).networkGet, flags: "format=", least: 1, most: 1},
		"open-port":               {run: (*session).openPort, least: 1, most: 1, writes: true},
		"opened-ports":            {run: (*session).openedPorts, flags: "format="},
		"relation-get":            {run: (*session).relationGet, flags: "format= r= app", least: 2, most: 2},
		"relation-ids":            {run: (*session).relationIDs, flags: "format=", least: 1, most: 1},
		"relation-list":           {run: (*session).relationList, flags: "format= r= app"},
		"relation-set":            {run: (*session).relationSet, flags: "r= app file=", writes: true},
		"resource-get":            {run: (*session).resourceGet, least: 1, most: 1},
		AddSecret:                 {run: (*session).secretAdd, flags: "label=", least: 1, most: many, writes: true},
		GetSecret:                 {run: (*session).secretGet, flags: "format= label= refresh peek", most: 1},
		"secret-grant":            {run: (*session).secretGrant, flags: "r=", least: 1, most: 1},
		"secret-info-get":         {run: (*session).secretInfoGet, flags: "format= label=", most: 1},
		"secret-set":              {run: (*session).secretSet, least: 2, most: many, writes: true},
		"status-get":              {run: (*session).statusGet, flags: "format= include-data application"},
		"status-set":              {run: (*session).statusSet, flags: "application", least: 2, most: 2, writes: true},
		"storage-get":             {run: (*session).storageGet, flags: "format= s=", least: 1, most: 1},
		"storage-list":            {run: (*session).storageList, flags: "format=", least: 1, most: 1},
		"unit-get":                {run: (*session).unitGet, flags: "format=", least: 1, most: 1},
	}
}

// runner is the juju.Runner of a session.
type runner struct{ *session }

func (r runner) Run(_ context.Context, cmd juju.Command) ([]byte, error) {
	if r.Killed() {
		return nil, &juju.CommandError{Name: cmd.Name, Stderr: ErrKilled.Error()}
	}
	r.Commands = append(r.Commands, cmd)
	out, err := r.dispatch(cmd)
	r.step()
	if err != nil {
		return nil, &juju.CommandError{Name: cmd.Name, Stderr: err.Error()}
	}
	return out, nil
}

func (s *session) dispatch(cmd juju.Command) ([]byte, error) {
	for _, name := range []string{cmd.Name + " " + strings.Join(cmd.Args, " "), cmd.Name, "*"} {
		if message, failing := s.unit.Failing[name]; failing {
			return nil, errors.New(message)
		}
	}
	if slices.ContainsFunc(cmd.Args, func(arg string) bool { return len(arg) > maxArgument || strings.ContainsRune(arg, 0) }) {
		return nil, errors.New("an argument is too long for Linux, or holds a zero byte")
	}
	command, known := s.unit.model.commands[cmd.Name]
	c, err := command.parse(cmd)
	if !known || err != nil {
		// A charm may well put up with a failed command, and so hide the mistake.
		s.unit.model.t.Errorf("jujutest does not know %s %q: %v", cmd.Name, cmd.Args, err)
		return nil, errors.New("bad arguments")
	}
	if err := command.run(s, c); err != nil {
		return nil, err
	}
	if c.wrote {
		s.Writes = append(s.Writes, cmd.Name)
	}
	return c.out, nil
}

// parse reads the arguments with the parser that Juju uses.
func (command command) parse(cmd juju.Command) (*call, error) {
	flags := gnuflag.NewFlagSet(cmd.Name, gnuflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	for flag := range strings.FieldsSeq(command.flags) {
		if name, takesValue := strings.CutSuffix(flag, "="); takesValue {
			flags.String(name, "", "")
		} else {
			flags.Bool(name, false, "")
		}
	}
	if err := flags.Parse(true, cmd.Args); err != nil {
		return nil, err
	}
	if flags.NArg() < command.least || flags.NArg() > command.most {
		return nil, fmt.Errorf("%d arguments", flags.NArg())
	}
	return &call{args: flags.Args(), flags: flags, stdin: cmd.Stdin, wrote: command.writes}, nil
}
