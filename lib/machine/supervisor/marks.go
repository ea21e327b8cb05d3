package supervisor

import (
	"errors"
	"log/slog"

	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
)

// Mark is a fact about a program's present run. It is an empty file that a reboot
// removes, so the agent and a hook can each set their own with no lock.
type Mark string

const (
	// Silent is set by the agent on a program that is stopped, or has long given no answer.
	Silent Mark = "silent"
	// Hung is set by the agent on a program that a hook is to restart, in its turn.
	Hung Mark = "hung"
	// served is set by a hook on a program that has been healthy since a hook started it.
	served Mark = "served"
)

func (m Mark) file(paths layout.Paths, name string) string {
	return paths.Runtime("programs", name+"."+string(m))
}

// On reports whether a program has the mark.
func (m Mark) On(paths layout.Paths, name string) bool { return disk.Exists(m.file(paths, name)) }

// Set gives a program the mark, or takes it away. A failure only makes a status less exact, or a restart late.
func (m Mark) Set(paths layout.Paths, name string, on bool) {
	var err error
	if on {
		err = disk.Write(m.file(paths, name), nil, disk.Private)
	} else {
		err = disk.Remove(m.file(paths, name))
	}
	if err != nil {
		slog.Warn("cannot mark a program", "program", name, "mark", m, "error", err)
	}
}

func clearMarks(paths layout.Paths, name string) (err error) {
	for _, mark := range []Mark{Silent, Hung, served} {
		err = errors.Join(err, disk.Remove(mark.file(paths, name)))
	}
	return err
}
