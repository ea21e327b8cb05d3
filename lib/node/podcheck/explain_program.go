package podcheck

import (
	"context"
	"regexp"

	"leadline/lib/base/reason"
	"leadline/lib/kube/workload"
	"leadline/lib/machine/diagnose"
)

var cannotRun = regexp.MustCompile(`(?:exec: ([\w.-]+): executable file not found|fork/exec (/[^\s:]+): ([a-z ]+))`)

// missingProgram blames one that kubelet or containerd cannot run.
func missingProgram(_ context.Context, f failure) *reason.Reason {
	match := cannotRun.FindStringSubmatch(workload.Plain(f.evidence))
	if match == nil {
		return nil
	}
	return reason.Blocked(diagnose.CodeProgramBroken, "this machine cannot run %s, so %s", match[1]+match[2], f.step).WithFix("reinstall it, or allow it to run")
}
