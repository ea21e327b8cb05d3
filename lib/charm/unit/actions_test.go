package unit_test

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/flags"
	"leadline/lib/base/options"
	"leadline/lib/base/reason"
	"leadline/lib/juju/jujutest"
	"leadline/lib/machine/diagnose"
)

func wantResult(t *testing.T, run jujutest.Run, key, part string) {
	t.Helper()
	if run.Err != nil || run.Failure != "" || !strings.Contains(run.Results[key], part) {
		t.Errorf("%v, failure %q: result %s is %q, want %q in it", run, run.Failure, key, run.Results[key], part)
	}
}

func TestExplain(t *testing.T) {
	c := deploy(t)
	c.client.Agent.Sees = silence
	c.Settle()
	run := c.client.Act("explain", nil)
	wantResult(t, run, "cause", noTraffic)
	wantResult(t, run, "flags", "held by network.reachable")
	wantResult(t, run, "answer", "Blocked until you act: no traffic to")
	if names := slices.Sorted(maps.Keys(run.Results)); !slices.Equal(names, []string{"answer", "cause", "flags"}) {
		t.Errorf("juju run would print %q", names)
	}
	run = c.client.Act("explain", jujutest.Values{"full": true})
	var outcome flags.Outcome
	if err := json.Unmarshal([]byte(run.Results["json"]), &outcome); err != nil {
		t.Fatal(err)
	}
	if outcome.Cause.Code != diagnose.CodeNoTraffic || outcome.Flags.Cause().Code != diagnose.CodeNoTraffic {
		t.Errorf("got %s", run.Results["json"])
	}
	wantResult(t, c.server.Act("explain", nil), "settings.kube-apiserver", "--max-pods=110")
}

func TestExplainLeavesSettingsOutOnlyWhereTheyHideAFix(t *testing.T) {
	c := running(t)
	c.server.Agent.Host = []*reason.Reason{reason.Blocked("disk-full", "full")}
	run := c.server.Act("explain", nil)
	wantResult(t, run, "answer", "full=true")
	if settings, shown := run.Results["settings.kube-apiserver"]; shown {
		t.Errorf("a blocked unit shows %q", settings)
	}
	wantResult(t, c.server.Act("explain", jujutest.Values{"full": true}), "settings.kube-apiserver", "--max-pods=110")
	for _, cause := range []*reason.Reason{reason.Waiting("slow", "slow"), reason.Blocked(options.CodeInvalid, "bad option")} {
		c.server.Agent.Host = []*reason.Reason{cause}
		wantResult(t, c.server.Act("explain", nil), "settings.kube-apiserver", "--max-pods=110")
	}
}

func TestCheckNetwork(t *testing.T) {
	c := running(t)
	c.client.Agent.Sees = silence
	run := c.client.Act("check-network", nil)
	wantResult(t, run, "table", "kubernetes-master/0  10.77.0.11  6443/tcp  timeout\n")
	var probes []agentapi.Probe
	if err := json.Unmarshal([]byte(run.Results["json"]), &probes); err != nil || len(probes) != 1 || probes[0].Result != "timeout" {
		t.Errorf("got %v (%v)", probes, err)
	}
}

func TestOpenFirewall(t *testing.T) {
	c := running(t)
	for _, step := range []struct {
		params jujutest.Values
		open   bool
	}{
		{jujutest.Values{"dry-run": true}, false},
		{nil, true},
		{jujutest.Values{"dry-run": true, "undo": true}, true},
		{jujutest.Values{"undo": true}, false},
	} {
		wantResult(t, c.server.Act("open-firewall", step.params), "rules", "accept 6443/tcp")
		if got := c.server.Plan().Host.OpenFirewall; got != step.open {
			t.Errorf("after %v the agent's plan has it open: %t", step.params, got)
		}
	}
}

func TestFailedActionIsNoHookError(t *testing.T) {
	c := deploy(t)
	for action, want := range map[string]string{"forgotten": `no action "forgotten"`, "check-network": "cannot reach the agent"} {
		if run := c.client.Act(action, nil); run.Err != nil || !strings.Contains(run.Failure, want) {
			t.Errorf("%v, failure %q, want %q", run, run.Failure, want)
		}
	}
}
