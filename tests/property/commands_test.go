package property

import (
	"strings"
	"testing"
)

// Each hook command is a process, so their number decides how long a settled hook takes.
func TestASettledHookRunsFewCommandsAndNoneTwice(t *testing.T) {
	t.Parallel()
	w := running(t, 1, 1, 1, 0)
	for a, most := range map[*application]int{w.etcd: 22, w.masters: 29, w.workers: 17} {
		run, seen := a.Leader().Fire("update-status"), map[string]bool{}
		for _, command := range run.Commands {
			line := command.Name + " " + strings.Join(command.Args, " ")
			if seen[line] {
				t.Errorf("%s runs %s twice", run.Unit, line)
			}
			seen[line] = true
		}
		t.Logf("%s runs %d hook commands", run.Unit, len(run.Commands))
		if run.Err != nil || len(run.Commands) > most {
			t.Errorf("%v with %d hook commands, want at most %d", run, len(run.Commands), most)
		}
	}
}
