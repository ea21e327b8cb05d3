package findings

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"leadline/cmd/juju-leadline/model"
	"leadline/lib/base/flags"
	"leadline/lib/base/reason"
)

// says is a unit whose one flag is down for a reason, or up with a note.
func says(unit string, cause *reason.Reason) Account {
	report := flags.Report{{Name: "flag", Up: cause.Level == reason.LevelNote, Reason: cause}}
	return Account{Unit: model.Unit{Name: unit}, Outcome: &flags.Outcome{Flags: report, Cause: report.Cause()}}
}

func shows(unit, machine string, state, agent model.State, message string) Account {
	return Account{Unit: model.Unit{Name: unit, Machine: machine, State: state, Agent: agent, Message: message}}
}

func outline(findings []Finding) []string {
	var lines []string
	for _, f := range findings {
		lines = append(lines, fmt.Sprintf("%s [%s] %v %v", f.Level, f.Code, f.Units, f.Waiting))
	}
	return lines
}

func TestTwentyWorkersBehindOneFirewall(t *testing.T) {
	var accounts []Account
	for i := range 20 {
		master := min(i%10, 1)
		accounts = append(accounts, says(fmt.Sprintf("worker/%d", i),
			reason.Blocked("no-traffic", "no traffic to master/%d 10.0.0.%d (6443/tcp, all ports)", master, 9+master).WithFix("allow it")))
	}
	findings := Fold(accounts)
	if len(findings) != 1 || len(findings[0].Units) != 20 {
		t.Fatalf("got %q, want one finding on 20 units", outline(findings))
	}
	if got := findings[0].Summary; !strings.Contains(got, "master/1 10.0.0.10") {
		t.Errorf("the summary is %q, want that of the 18", got)
	}
	want := []Variant{{Summary: "no traffic to master/0 10.0.0.9 (6443/tcp, all ports)", Fix: "allow it", Units: []string{"worker/0", "worker/10"}}}
	if diff := cmp.Diff(want, findings[0].Variants); diff != "" {
		t.Errorf("variants (-want +got):\n%s", diff)
	}
}

func TestFold(t *testing.T) {
	diskFull := func(free int) *reason.Reason { return reason.Blocked("disk-full", "nearly full, %d MiB free", free) }
	waitsFor := func(unit string) *reason.Reason { return reason.Waiting("peer", "%s is blocked: something", unit) }
	silent := shows("worker/0", "1", model.Active, model.Idle, "ready")
	silent.Silent = true
	busy := silent
	busy.MayBeBusy = true
	stale := silent
	stale.Unit.State = model.Waiting
	unprovided := shows("worker/0", "1", model.Waiting, model.Allocating, "waiting for machine")
	unprovided.Machine = model.Machine{ID: "1", Failure: "quota exceeded"}

	for name, test := range map[string]struct {
		accounts []Account
		want     []string
	}{
		"healthy": {[]Account{shows("etcd/0", "0", model.Active, model.Idle, "ready"), {Outcome: &flags.Outcome{}}}, nil},
		"figures differ": {
			[]Account{says("a/0", diskFull(8)), says("b/0", diskFull(120))},
			[]string{"blocked [disk-full] [a/0 b/0] []"},
		},
		"ports differ": {
			[]Account{says("a/0", reason.Blocked("port", "6443/tcp is dropped")), says("a/1", reason.Blocked("port", "2379/tcp is dropped"))},
			[]string{"blocked [port] [a/0] []", "blocked [port] [a/1] []"},
		},
		"programs differ": {
			[]Account{says("a/0", reason.Blocked("crash", "kubelet keeps exiting")), says("a/1", reason.Blocked("crash", "etcd keeps exiting"))},
			[]string{"blocked [crash] [a/0] []", "blocked [crash] [a/1] []"},
		},
		"a line of waiting units": {
			[]Account{says("etcd/0", diskFull(1)), says("master/0", waitsFor("etcd/0")), says("worker/0", waitsFor("master/0"))},
			[]string{"blocked [disk-full] [etcd/0] [master/0 worker/0]"},
		},
		"waiting for a healthy unit": {
			[]Account{says("worker/0", waitsFor("master/0")), says("master/01", diskFull(1))},
			[]string{"blocked [disk-full] [master/01] []", "waiting [peer] [worker/0] []"},
		},
		"waiting for each other": {
			[]Account{says("a/0", waitsFor("a/1")), says("a/1", waitsFor("a/0")), says("b/0", waitsFor("a/0"))},
			[]string{"waiting [peer] [a/0 a/1 b/0] []"},
		},
		"a blocked unit is no symptom": {
			[]Account{says("master/0", diskFull(1)), says("worker/0", reason.Blocked("port", "6443/tcp to master/0 is dropped"))},
			[]string{"blocked [disk-full] [master/0] []", "blocked [port] [worker/0] []"},
		},
		"a machine that is off": {
			[]Account{
				shows("etcd/0", "0", model.Unknown, model.Lost, "agent lost"), shows("master/0", "0", model.Unknown, model.Lost, "agent lost"),
				says("master/1", reason.Note("peer", "etcd/0 does not answer")), says("worker/0", waitsFor("master/0")),
			},
			[]string{"blocked [agent-lost] [etcd/0 master/0] [worker/0]"},
		},
		"gravest first, then widest": {
			[]Account{
				says("a/0", reason.Note("note", "ignoring")), says("a/1", reason.Working("paused", "paused")), says("a/2", reason.Waiting("slow", "slow")),
				says("a/3", reason.Blocked("one", "one")), says("a/4", diskFull(1)), says("a/5", diskFull(2)),
			},
			[]string{"blocked [disk-full] [a/4 a/5] []", "blocked [one] [a/3] []", "waiting [slow] [a/2] []", "maintenance [paused] [a/1] []", "active [note] [a/0] []"},
		},
		"status alone": {
			[]Account{shows("a/0", "0", model.Blocked, model.Idle, "no route"), shows("a/1", "1", model.Blocked, model.Idle, "no route")},
			[]string{"blocked [] [a/0 a/1] []"},
		},
		"a failed hook":       {[]Account{shows("a/0", "0", model.Error, model.Idle, "hook failed")}, []string{"blocked [hook-failed] [a/0] []"}},
		"no answer":           {[]Account{silent}, []string{"blocked [unit-silent] [worker/0] []"}},
		"off while it waited": {[]Account{stale}, []string{"blocked [unit-silent] [worker/0] []"}},
		"a long hook":         {[]Account{busy}, []string{"waiting [unit-silent] [worker/0] []"}},
		"off in a hook, with what that costs": {
			[]Account{
				busy, says("master/0", reason.Note("peer-down", "worker/0 10.0.0.2 answers neither")),
				says("etcd/0", reason.Note("etcd-no-spare", "etcd has no spare voter")),
			},
			[]string{"blocked [unit-silent] [worker/0] []", "active [etcd-no-spare] [etcd/0] []"},
		},
		"no machine": {[]Account{unprovided}, []string{"blocked [machine-failed] [worker/0] []"}},
	} {
		if diff := cmp.Diff(test.want, outline(Fold(test.accounts))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestChainsKeepSymptomsFromBeingCauses(t *testing.T) {
	report := flags.Report{
		{Name: "payload", Up: true},
		{Name: "network", Needs: []string{"payload"}, Reason: reason.Blocked("no-traffic", "no traffic")},
		{Name: "options", Reason: reason.Blocked("option", "bad option")},
		{Name: "dns", Reason: reason.Waiting("dns", "starting")},
		{Name: "enrolled", Needs: []string{"network"}, Up: true},
		{Name: "partners", Needs: []string{"enrolled"}, Reason: reason.Blocked("overlay", "the overlay is dropped")},
		{Name: "cni", Needs: []string{"partners"}, HeldBy: []string{"partners"}},
	}
	var got []string
	for _, f := range Fold([]Account{{Unit: model.Unit{Name: "worker/0"}, Outcome: &flags.Outcome{Flags: report, Cause: report.Cause()}}}) {
		got = append(got, fmt.Sprint(f.Code, f.Flags))
	}
	if diff := cmp.Diff([]string{"no-traffic[network partners cni]", "option[options]"}, got); diff != "" {
		t.Errorf("causes and chains (-want +got):\n%s", diff)
	}
}
