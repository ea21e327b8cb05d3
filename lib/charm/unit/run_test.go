package unit_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/disk"
	"leadline/lib/base/flags"
	"leadline/lib/base/layout"
	"leadline/lib/base/reason"
	"leadline/lib/charm/unit"
	"leadline/lib/charm/unit/unittest"
	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
	"leadline/lib/machine/host"
)

func TestDeploymentComesUpAndSettles(t *testing.T) {
	c := running(t)
	if diff := cmp.Diff([]string{"containerd", "kubelet", "worker-agent"}, c.client.Daemon.Running()); diff != "" {
		t.Error(diff)
	}
	if c.client.Version != "1.34.3" || c.clients.Status != c.client.Status {
		t.Errorf("version %q, application status %v", c.client.Version, c.clients.Status)
	}
	if c.client.Verdict().Retry {
		t.Error("an active unit asks to be woken")
	}
	c.server.WantSettled()
	c.client.WantSettled()
	if run := c.client.Fire("update-status"); run.Count("resource-get") > 0 {
		t.Error("a settled hook downloads the resource")
	}
}

func TestAnyOrderAndAnyKillConverge(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			c := deploy(t)
			c.Shuffle(seed)
			kills := 0
			c.BeforeHook = func(u *jujutest.Unit, _ jujutest.Event) {
				if kills++; kills < 60 && kills%3 != 0 {
					u.KillNext(jujutest.Kill{After: 1 + (kills+5*int(seed))%16, BetweenCommits: kills%7 == 0})
				}
			}
			if runs := c.Settle(); !slices.ContainsFunc(runs, jujutest.Run.Killed) {
				t.Fatal("no hook was killed")
			}
			for _, u := range c.Units() {
				u.WantStatus(juju.Active, "ready")
				u.WantSettled()
			}
		})
	}
}

func TestGateHoldsBackOnlyTheFirstStart(t *testing.T) {
	c := deploy(t)
	full := reason.Blocked(host.CodeDiskFull, "the disk is full")
	c.client.Agent.Host = []*reason.Reason{full}
	c.Settle()
	c.client.WantStatus(juju.Blocked, "the disk is full")
	wantStarts(t, c.client, "kubelet", 0)
	if c.client.Version != "" {
		t.Errorf("version %q is shown, and nothing runs", c.client.Version)
	}

	c.client.Agent.Host = nil
	c.Settle()
	c.client.WantStatus(juju.Active, "ready")

	c.client.Agent.Host = []*reason.Reason{full}
	c.Settle()
	c.client.WantStatus(juju.Blocked, "the disk is full")
	wantStarts(t, c.client, "kubelet", 1)

	c.clients.Configure(jujutest.Values{"pods": 50})
	c.Settle()
	if p, runs := c.client.Daemon.Process("kubelet"); !runs || !slices.Contains(p.Command, "--max-pods=50") {
		t.Errorf("a failing check kept new settings from kubelet: %v", p.Command)
	}
}

func TestBlockedBeatsWaitingAndKeepsTheRest(t *testing.T) {
	c := deploy(t)
	c.client.Agent.Host = []*reason.Reason{reason.Waiting(host.CodeSysctl, "soon"), reason.Blocked(host.CodeDiskFull, "full")}
	c.Settle()
	c.client.WantStatus(juju.Blocked, "full")
	if detail := c.client.Verdict().Flags.Cause().Detail; !strings.Contains(detail, "also: soon") {
		t.Errorf("the detail %q leaves out the other fault", detail)
	}
}

func TestIgnoredCheckOpensTheGateAndShows(t *testing.T) {
	c := deploy(t)
	c.client.Agent.Host = []*reason.Reason{reason.Blocked(host.CodeDiskFull, "the disk is full")}
	c.clients.Configure(jujutest.Values{"ignore-checks": strings.ToUpper(string(host.CodeDiskFull)) + ", path-mtu"})
	c.Settle()
	c.client.WantStatus(juju.Active, "ready; ignoring checks: "+string(host.CodeDiskFull)+" path-mtu")
	wantStarts(t, c.client, "kubelet", 1)
}

func TestBadOptionKeepsTheLastGoodSettings(t *testing.T) {
	for name, test := range map[string]struct {
		option string
		value  any
		want   string
	}{
		"out of range":   {"pods", 0, "0 is not from 1 to 250"},
		"an owned flag":  {"extra-args", "kubeconfig=/mine", "kubeconfig"},
		"not of a check": {"ignore-checks", "crash-loop", `"crash-loop" is not the code of a check`},
	} {
		t.Run(name, func(t *testing.T) {
			c := running(t)
			c.clients.Configure(jujutest.Values{test.option: test.value})
			c.Settle()
			c.client.WantStatus(juju.Blocked, test.option)
			c.client.WantStatus(juju.Blocked, test.want)
			c.client.WantSettled()
			wantStarts(t, c.client, "kubelet", 1)

			late := c.clients.AddUnit()
			c.Settle()
			late.WantStatus(juju.Blocked, test.want)
			wantStarts(t, late, "kubelet", 0)

			c.clients.Configure(jujutest.Values{test.option: nil})
			c.Settle()
			c.client.WantStatus(juju.Active, "ready")
			late.WantStatus(juju.Active, "ready")
			wantStarts(t, c.client, "kubelet", 1)
		})
	}
}

func TestApplicationShowsItsGravestUnit(t *testing.T) {
	c := deploy(t)
	second := c.clients.AddUnit()
	second.Agent.Host = []*reason.Reason{reason.Blocked(host.CodeDiskFull, "full")}
	c.Settle()
	if want := (juju.Status{State: juju.Blocked, Message: "kubernetes-worker/1: full"}); c.clients.Status != want {
		t.Fatalf("got %v, want %v", c.clients.Status, want)
	}
	second.Agent.Host = nil
	c.Settle()
	if c.clients.Status.State != juju.Active {
		t.Errorf("the application stays %v", c.clients.Status)
	}
}

func TestNewerFormatBlocksAndIsLeftAlone(t *testing.T) {
	const newer = `{"format":99,"data":{"later":true}}`
	for _, file := range []string{"unit.json", "options.json", "plan.json", "services/kube-apiserver.json", "bindings/api.json"} {
		t.Run(file, func(t *testing.T) {
			c := running(t)
			path := c.server.Paths.State(file)
			if err := disk.Write(path, []byte(newer), disk.Private); err != nil {
				t.Fatal(err)
			}
			c.servers.Refresh()
			c.Settle()
			c.server.WantStatus(juju.Blocked, "juju refresh to a newer charm")
			if content, err := os.ReadFile(path); string(content) != newer {
				t.Errorf("the file now holds %q (%v)", content, err)
			}
			wantStarts(t, c.server, "kube-apiserver", 1)
		})
	}
}

func TestHookFailsOnlyWhenJujuDoes(t *testing.T) {
	c := running(t)
	c.client.Agent.Err = fmt.Errorf("the agent failed: %w", os.ErrDeadlineExceeded)
	if run := c.client.Fire("update-status"); run.Err != nil {
		t.Fatal(run)
	}
	c.client.WantStatus(juju.Waiting, "the agent failed")
	c.client.Failing = map[string]string{"*": "connection is shut down"}
	if run := c.client.Fire("update-status"); run.Err == nil {
		t.Error("the hook ended well with no way to set a status")
	}
}

func TestPublishRefineAndWakeAt(t *testing.T) {
	m := unittest.NewModel(t)
	var failure, refusal error
	var published *reason.Reason
	soon := m.Now.Add(time.Hour)
	u := m.Deploy("etcd", layout.Etcd, jujutest.ParseCharm(t, "name: etcd", "", ""), func(u *unit.Unit) unit.Charm {
		return unit.Charm{Graph: func(g *flags.Graph) unit.Conclusion {
			flags.Do(g, "done", func(context.Context) error {
				u.WakeAt(soon.Add(time.Hour))
				u.WakeAt(soon)
				u.WakeAt(soon.Add(time.Minute))
				return failure
			})
			return unit.Conclusion{
				Summary: "ready",
				Refine: func(_ context.Context, cause *reason.Reason) *reason.Reason {
					if cause == nil {
						return nil
					}
					return reason.Blocked(cause.Code, "the root of: %s", cause)
				},
				Publish: func(_ context.Context, cause *reason.Reason) error {
					published = cause
					return refusal
				},
			}
		}}
	}).AddUnit()

	failure = reason.Waiting(reason.Unexpected, "a symptom")
	u.Fire(agentapi.WakeEvent)
	u.WantStatus(juju.Blocked, "the root of: a symptom")
	if verdict := u.Verdict(); published.Summary != u.Status.Message || !verdict.Retry || !verdict.WakeAt.Equal(soon) {
		t.Errorf("published %v, verdict %+v", published, verdict)
	}
	failure, refusal = nil, os.ErrPermission
	u.Fire(agentapi.WakeEvent)
	u.WantStatus(juju.Waiting, "permission denied")
}
