// Package cloudtest holds what every cloud's adapter must do, as tests that run
// its real SDK over HTTP against a stand-in.
package cloudtest

import (
	"cmp"
	"context"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"leadline/lib/base/reason"
	"leadline/lib/cloud"
	"leadline/tests/standin"
)

// Owner is the integrator in these tests.
func Owner() cloud.Owner {
	return cloud.Owner{ModelUUID: "5f0c3b1e-7a42-4d69-8c15-0e9b6a2d4f73", Application: "cloud-integrator"}
}

// Bench is an adapter in front of a stand-in.
type Bench struct {
	Credentials cloud.Credentials
	// Members is how many of the stand-in's machines are in the cluster. The first is the master.
	Members int
	// PodTraffic is what passes between nodes for their pods, if that is not VXLAN.
	PodTraffic cloud.Traffic

	t      testing.TB
	open   cloud.Opener
	cloud  standin.Cloud
	server *httptest.Server
}

// Serve starts a stand-in on loopback, for a cluster of three.
func Serve(t testing.TB, open cloud.Opener, served standin.Cloud) *Bench {
	b := &Bench{Members: 3, t: t, open: open, cloud: served}
	b.listen()
	return b
}

func (b *Bench) listen() {
	b.server = httptest.NewServer(b.cloud)
	b.t.Cleanup(b.server.Close)
	b.Credentials = cloud.Credentials{Region: "lab-1", Secret: true}
	b.Credentials.Endpoint, b.Credentials.Fields = b.cloud.Access(b.server.URL)
}

// clusterNeeds are those of a master and its workers.
func (b *Bench) clusterNeeds() []cloud.Need {
	all := make([]int, b.Members)
	for i := range all {
		all[i] = i
	}
	return []cloud.Need{
		{Purpose: "API", Traffic: cloud.Port(cloud.TCP, 6443), From: all, To: all[:1]},
		{Purpose: "kubelet", Traffic: cloud.Port(cloud.TCP, 10250), From: all[:1], To: all},
		{Purpose: "overlay", Traffic: cmp.Or(b.PodTraffic, cloud.Port(cloud.UDP, 4789)), From: all, To: all},
		{Purpose: "NodePorts", Traffic: cloud.Between(cloud.TCP, 30000, 32767), To: all[1:], Outside: true},
	}
}

func (b *Bench) machines() []cloud.Machine {
	var machines []cloud.Machine
	for _, machine := range standin.Machines(b.Members) {
		machines = append(machines, cloud.Machine{Addr: machine.Addr, Hostname: machine.Name, MAC: machine.MAC})
	}
	return machines
}

// TryAudit opens the provider anew, as each hook does, and audits the cluster.
func (b *Bench) TryAudit(ctx context.Context, needs ...cloud.Need) (*cloud.Audit, error) {
	provider, err := b.open(ctx, b.Credentials, Owner())
	if err != nil {
		return nil, err
	}
	if len(needs) == 0 {
		needs = b.clusterNeeds()
	}
	return cloud.Inspect(ctx, provider, b.machines(), needs)
}

// Audit judges some needs, or else the cluster's.
func (b *Bench) Audit(needs ...cloud.Need) *cloud.Audit {
	b.t.Helper()
	audit, err := b.TryAudit(b.t.Context(), needs...)
	b.must(err)
	return audit
}

// TryRepair audits and repairs, and returns the changes that it made.
func (b *Bench) TryRepair(ctx context.Context, scope cloud.Scope) ([]cloud.Change, error) {
	audit, err := b.TryAudit(ctx)
	if err != nil {
		return nil, err
	}
	changes, err := audit.Repair(scope)
	if err != nil {
		return nil, err
	}
	return cloud.Apply(ctx, changes)
}

// Repair is a TryRepair that must succeed.
func (b *Bench) Repair(scope cloud.Scope) []cloud.Change {
	b.t.Helper()
	made, err := b.TryRepair(b.t.Context(), scope)
	b.must(err)
	return made
}

// Follow extends an earlier repair, as a hook does, and returns the changes that it made.
func (b *Bench) Follow() []cloud.Change {
	b.t.Helper()
	changes, err := b.Audit().Follow()
	b.must(err)
	made, err := cloud.Apply(b.t.Context(), changes)
	b.must(err)
	return made
}

func (b *Bench) tryPurge(ctx context.Context, part cloud.Part) error {
	provider, err := b.open(ctx, b.Credentials, Owner())
	if err != nil {
		return err
	}
	changes, err := provider.Purge(ctx, part)
	if err == nil {
		_, err = cloud.Apply(ctx, changes)
	}
	return err
}

// Purge takes a part away.
func (b *Bench) Purge(part cloud.Part) {
	b.t.Helper()
	b.must(b.tryPurge(b.t.Context(), part))
}

// TryController asks what the controller manager of cluster "lab" needs.
func (b *Bench) TryController(balancerNetwork string) (cloud.Controller, error) {
	cluster := cloud.Cluster{Name: "lab", RouterTemplate: "virtual-router", BalancerNetwork: balancerNetwork}
	for i, machine := range b.machines() {
		cluster.Nodes = append(cluster.Nodes, cloud.NodeHost{Name: machine.Hostname, Host: i})
	}
	return b.Audit().Controller(b.t.Context(), cluster)
}

// Controller also makes the changes that the controller manager needs.
func (b *Bench) Controller() cloud.Controller {
	b.t.Helper()
	controller, err := b.TryController("")
	b.must(err)
	_, err = cloud.Apply(b.t.Context(), controller.Changes)
	b.must(err)
	return controller
}

// Reaches reports whether one of the stand-in's machines, a member or not, can send some traffic to another.
func (b *Bench) Reaches(from, to int, traffic cloud.Traffic) bool {
	b.t.Helper()
	wider := *b
	wider.Members = max(from, to) + 1
	return len(wider.Audit(cloud.Need{Traffic: traffic, From: []int{from}, To: []int{to}}).Gaps()) == 0
}

// WantGap fails the test unless the first gap reads so. "" stands for none.
func (b *Bench) WantGap(want string) {
	b.t.Helper()
	audit, got := b.Audit(), ""
	if gaps := audit.Gaps(); len(gaps) > 0 {
		got = audit.Describe(gaps[0])
	}
	if got != want {
		b.t.Errorf("the first gap is %q, want %q", got, want)
	}
}

// WantDoubt fails the test unless a rule puts some verdict in doubt, and none is a gap.
func (b *Bench) WantDoubt(rule string) {
	b.t.Helper()
	b.WantGap("")
	if !slices.ContainsFunc(b.Audit().Verdicts, func(v cloud.Verdict) bool { return v.Doubt != nil && v.Doubt.Name == rule }) {
		b.t.Errorf("%s puts no verdict in doubt", rule)
	}
}

// WantCommand fails the test unless this is among the commands suggested for the gaps.
func (b *Bench) WantCommand(want string) {
	b.t.Helper()
	audit := b.Audit()
	commands := audit.Suggest(audit.Gaps())
	if !slices.Contains(commands, want) {
		b.t.Errorf("the commands are\n%s\nwant\n%s", strings.Join(commands, "\n"), want)
	}
}

// WantReason fails the test unless err has a code, and a part in its status line.
func WantReason(t testing.TB, err error, code reason.Code, part string) {
	t.Helper()
	if got := reason.Of(err); got == nil || got.Code != code || !strings.Contains(got.Line(), part) {
		t.Errorf("got %+v, want %s with %q", err, code, part)
	}
}

// WantParts fails the test unless text has each part.
func WantParts(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func (b *Bench) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}
