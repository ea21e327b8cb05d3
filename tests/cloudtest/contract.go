package cloudtest

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"leadline/lib/base/reason"
	"leadline/lib/cloud"
	"leadline/lib/interfaces/cloudrel"
	"leadline/lib/machine/probe"
	"leadline/tests/standin"
)

// stranger is a machine in the same network that is no member.
const stranger = 3

// Contract is one cloud's adapter with its stand-in.
type Contract struct {
	Open cloud.Opener
	New  func(machines int) standin.Cloud
}

// Test runs what holds for every cloud.
func (c Contract) Test(t *testing.T) {
	for name, test := range map[string]func(*testing.T){
		"a cloud that suffices is left alone":        c.leavesAlone,
		"a repair opens members to each other only":  c.repairs,
		"a repair follows members and can be undone": c.follows,
		"a protocol without ports is opened too":     c.opensProtocols,
		"a kill loses nothing":                       c.survivesKills,
		"each refusal has its reason":                c.namesRefusals,
		"passing trouble is waited out":              c.waitsOut,
		"calls grow by pages":                        c.pages,
		"a useless reply proves nothing":             c.distrustsNonsense,
		"the controller's tags can be purged":        c.tags,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

func (c Contract) broken(t *testing.T) *Bench {
	served := c.New(stranger + 1)
	served.CutInternalTraffic()
	return Serve(t, c.Open, served)
}

func (b *Bench) wantState(want string) {
	b.t.Helper()
	if got := b.cloud.State(); got != want {
		b.t.Fatalf("the cloud holds %s\nwant %s", got, want)
	}
}

// calls returns those that do makes.
func (b *Bench) calls(do func()) (calls []string) {
	b.cloud.Edit(func(conduct *standin.Conduct) { conduct.Calls = nil })
	do()
	b.cloud.Edit(func(conduct *standin.Conduct) { calls = conduct.Calls })
	return calls
}

func (c Contract) leavesAlone(t *testing.T) {
	b := Serve(t, c.Open, c.New(3))
	before := b.cloud.State()
	b.WantGap("")
	b.Repair(cloud.Everything)
	b.Purge(cloud.Repairs)
	b.wantState(before)

	b.Members++
	if strays := b.Audit().Strays(); !slices.Equal(strays, []int{3}) {
		t.Errorf("the strays are %v", strays)
	}
}

func (c Contract) repairs(t *testing.T) {
	b := c.broken(t)
	audit := b.Audit()
	if len(audit.Gaps()) == 0 || len(audit.Suggest(audit.Gaps())) == 0 || len(audit.Suggest(audit.Unserved())) == 0 {
		t.Fatal("the missing rule shows no gap, or no command")
	}
	for _, scope := range []cloud.Scope{cloud.ClusterPorts, cloud.Everything, cloud.ClusterPorts} {
		b.Repair(scope)
		b.WantGap("")
		if open := b.Reaches(1, 2, cloud.Port(cloud.TCP, 8080)); open != (scope == cloud.Everything) {
			t.Errorf("scope %s leaves a workload's port open: %t", scope, open)
		}
		if b.Reaches(stranger, 0, cloud.Port(cloud.TCP, 6443)) || b.Reaches(0, stranger, cloud.Port(cloud.TCP, 10250)) || len(b.Audit().Unserved()) == 0 {
			t.Errorf("scope %s opens more than the members", scope)
		}
		followed, err := b.Audit().Follow()
		if again := b.Repair(scope); len(again)+len(followed) > 0 || err != nil {
			t.Errorf("scope %s is repaired again by %v and %v, %v", scope, again, followed, err)
		}
	}
}

func (c Contract) opensProtocols(t *testing.T) {
	for _, port := range []probe.Port{probe.IPIP(), {Protocol: "esp"}} {
		b := c.broken(t)
		b.PodTraffic = cloud.Traffic(cloudrel.PortsOf(port))
		audit := b.Audit()
		if commands := fmt.Sprint(audit.Suggest(audit.Gaps())); b.Reaches(1, 2, b.PodTraffic) || strings.Contains(commands, "65535") {
			t.Errorf("%s passes with no rule, or is given ports in %s", port, commands)
		}
		b.Repair(cloud.ClusterPorts)
		b.WantGap("")
		if again := b.Repair(cloud.ClusterPorts); len(again) > 0 || b.Reaches(stranger, 1, b.PodTraffic) {
			t.Errorf("%s is open to a stranger, or is repaired again by %v", port, again)
		}
	}
}

func (c Contract) follows(t *testing.T) {
	b := c.broken(t)
	before := b.cloud.State()
	follow := func(members int) {
		b.Members = members
		b.Follow()
	}
	follow(3)
	b.wantState(before)

	b.Repair(cloud.Everything)
	for _, members := range []int{4, 2} {
		if follow(members); !b.Reaches(stranger, 1, cloud.Port(cloud.TCP, 8080)) {
			t.Errorf("with %d members known, the newest is shut out", members)
		}
	}
	if b.Repair(cloud.Everything); b.Reaches(stranger, 1, cloud.Port(cloud.TCP, 8080)) {
		t.Error("a repair leaves a former member in")
	}
	b.Purge(cloud.Repairs)
	b.wantState(before)
}

// killed runs do, and ends it at its nth call, which the cloud still carries out.
func (b *Bench) killed(n int, do func(context.Context) error) bool {
	ctx, kill := context.WithCancel(b.t.Context())
	defer kill()
	b.cloud.Edit(func(conduct *standin.Conduct) {
		conduct.OnCall = func() {
			if n--; n == 0 {
				kill()
			}
		}
	})
	if err := do(ctx); ctx.Err() == nil {
		b.must(err)
	}
	// Closing waits for the requests that are still on their way.
	b.server.Close()
	b.cloud.Edit(func(conduct *standin.Conduct) { conduct.OnCall = nil })
	b.listen()
	return ctx.Err() != nil
}

func (c Contract) survivesKills(t *testing.T) {
	for n, struck := 1, true; struck; n++ {
		b := c.broken(t)
		before := b.cloud.State()
		repair := func(ctx context.Context) error { _, err := b.TryRepair(ctx, cloud.ClusterPorts); return err }
		struck = b.killed(n, repair)
		b.Purge(cloud.Repairs)
		b.wantState(before)

		b.killed(n, repair)
		b.Repair(cloud.ClusterPorts)
		b.WantGap("")

		struck = b.killed(n, func(ctx context.Context) error { return b.tryPurge(ctx, cloud.Repairs) }) || struck
		b.Purge(cloud.Repairs)
		b.wantState(before)
	}
}

func (c Contract) namesRefusals(t *testing.T) {
	b := c.broken(t)
	for _, call := range slices.Compact(slices.Sorted(slices.Values(b.calls(func() { b.Repair(cloud.Everything) })))) {
		b := c.broken(t)
		b.cloud.Edit(func(conduct *standin.Conduct) { conduct.Forbids = call })
		_, err := b.TryRepair(t.Context(), cloud.Everything)
		WantReason(t, err, cloud.CodeForbidden, "permission "+call+": grant it")
	}

	b.cloud.Edit(func(conduct *standin.Conduct) { conduct.Rejects = true })
	_, err := b.TryAudit(t.Context())
	WantReason(t, err, cloud.CodeRejected, "rejects the credentials")

	b.cloud.Edit(func(conduct *standin.Conduct) { conduct.Rejects, conduct.Busy = false, 100 })
	_, err = b.TryAudit(t.Context())
	WantReason(t, err, cloud.CodeBusy, "later")

	hangUp := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer hangUp.Close()
	b.Credentials.Endpoint, b.Credentials.Fields = b.cloud.Access(hangUp.URL)
	_, err = b.TryAudit(t.Context())
	WantReason(t, err, cloud.CodeUnreachable, hangUp.Listener.Addr().String())

	b.Credentials.Fields = nil
	_, err = b.TryAudit(t.Context())
	WantReason(t, err, cloud.CodeBadCredentials, "is missing: juju update-secret")
}

func (c Contract) waitsOut(t *testing.T) {
	b := c.broken(t)
	b.cloud.Edit(func(conduct *standin.Conduct) { conduct.Busy = 2 })
	changes, err := b.Audit().Repair(cloud.Everything)
	b.must(err)
	b.cloud.Edit(func(conduct *standin.Conduct) { conduct.Busy, conduct.Slow, conduct.Expired = 1, 2, true })
	_, err = cloud.Apply(t.Context(), changes)
	b.must(err)
	b.WantGap("")
}

func (c Contract) pages(t *testing.T) {
	callsFor := func(members int) int {
		b := Serve(t, c.Open, c.New(members))
		b.Members = members
		return len(b.calls(func() {
			if audit := b.Audit(); len(audit.Strays())+len(audit.Gaps()) > 0 {
				t.Errorf("%d members have strays %v or gaps", members, audit.Strays())
			}
		}))
	}
	few, many, paged := callsFor(3), callsFor(100), callsFor(1100)
	if few != many || paged <= few || paged > few+8 {
		t.Errorf("3, 100 and 1100 members take %d, %d and %d calls", few, many, paged)
	}
}

func (c Contract) distrustsNonsense(t *testing.T) {
	for _, body := range []string{"", "{}", "null", "<html>Sign in</html>", "<methodResponse><params><param><value><array><data/></array></value></param></params></methodResponse>"} {
		b := c.broken(t)
		// Each call in turn is the first to get the useless reply.
		for good := range len(b.calls(func() { b.Audit() })) + 3 {
			served := 0
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				b.cloud.Edit(func(*standin.Conduct) { served++ })
				if served <= good {
					b.cloud.ServeHTTP(w, r)
					return
				}
				w.Header().Set("Content-Type", "application/json")
				_, _ = io.WriteString(w, body)
			}))
			b.Credentials.Endpoint, b.Credentials.Fields = b.cloud.Access(server.URL)
			audit, err := b.TryAudit(t.Context())
			server.Close()
			switch {
			case err != nil && reason.Of(err).Code == reason.Unexpected:
				t.Errorf("%q after %d calls gives an error that is no reason: %v", body, good, err)
			case err == nil && good == 0 && len(audit.Strays()) != b.Members:
				t.Errorf("%q is taken for a list of machines", body)
			}
		}
	}
}

func (c Contract) tags(t *testing.T) {
	b := c.broken(t)
	before := b.cloud.State()
	first := b.Controller()
	b.Repair(cloud.Everything)
	b.Purge(cloud.Repairs)
	if again := b.Controller(); len(again.Changes) > 0 || len(first.Files) == 0 || standin.Dump(again.Files) != standin.Dump(first.Files) {
		t.Errorf("the controller's set-up does not settle: %v", again.Changes)
	}
	b.Purge(cloud.ControllerTags)
	b.wantState(before)
}
