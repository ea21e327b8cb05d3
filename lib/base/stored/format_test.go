package stored_test

import (
	"bytes"
	"encoding/json"
	"net/netip"
	"strings"
	"testing"
	"time"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/reason"
	"leadline/lib/base/repair"
	"leadline/lib/base/rotation"
	"leadline/lib/base/stored"
	"leadline/lib/base/stored/storedtest"
	"leadline/lib/charm/upgrade"
	"leadline/lib/controlplane"
	"leadline/lib/controlplane/ownership"
	"leadline/lib/etcd/etcddata"
	"leadline/lib/etcd/etcdpeers"
	"leadline/lib/etcd/etcdschedule"
	"leadline/lib/etcd/etcdunit"
	"leadline/lib/interfaces/cloudrel"
	"leadline/lib/interfaces/control"
	"leadline/lib/interfaces/escrow"
	"leadline/lib/interfaces/etcdrel"
	"leadline/lib/kube/access"
	"leadline/lib/kube/renewal"
	"leadline/lib/node"
	"leadline/lib/node/mesh"
	"leadline/lib/release/catalog"
	"leadline/lib/release/payload"
	"leadline/lib/release/registry"
)

// kind is a stored type with the name of its golden files. A type that its package
// keeps to itself is tested there.
type kind struct {
	name   string
	open   func(*testing.T)
	decode func(*testing.T, []byte)
}

func kinds() []kind {
	return []kind{
		of[control.Cluster]("cluster"), of[control.Server]("server"), of[control.Registration]("member"), of[control.Credentials]("node-credentials"),
		of[controlplane.Keys]("cluster-keys"), of[controlplane.Shared]("shared"), of[ownership.Mark]("identity"), of[ownership.Watch]("ownership"),
		of[controlplane.Options]("master-options"), of[node.Options]("worker-options"), of[etcdunit.Options]("etcd-options"),
		of[etcdrel.Request]("request"), of[etcdrel.Offer]("offer"), of[etcdpeers.Cluster]("charter"), of[etcdpeers.Peer]("peer"),
		of[etcdunit.Authority]("etcd-ca"), of[etcddata.Origin]("origin"), of[etcdpeers.Access]("etcd-access"),
		of[etcdschedule.Schedule]("snapshot-schedule"), of[etcdschedule.Outcome]("snapshot-outcome"),
		of[etcdunit.Memory]("etcd-member", ".copied"), // The S3 store itself says what it has.
		of[cloudrel.Request]("cloud-member"), of[cloudrel.Offer]("cloud-offer"), of[cloudrel.Configuration]("cloud-controller"),
		of[agentapi.Tenant]("unit"), of[agentapi.Plan]("plan"), of[agentapi.Verdict]("verdict"), of[mesh.View]("probes"),
		of[agentapi.FetchPlan]("fetch-plan"), of[agentapi.FetchReport]("fetch-report"), of[agentapi.KeptCatalog]("fetch-catalog"),
		of[payload.Manifest]("manifest"), of[catalog.Catalog]("catalog"), of[registry.Set]("registries"),
		of[upgrade.Releases]("upgrade"), of[upgrade.RollID]("snapshot-request"), of[catalog.Version]("api-version"),
		of[access.Ledger]("access"), of[escrow.Parcel]("keys-deposit"), of[[]string]("refreshed"), of[json.RawMessage]("memo"),
		of[rotation.Steps]("step"), of[renewal.Progress]("rotation-progress"),
		of[repair.Repair]("repair"), of[repair.Fingerprint]("fingerprint"),
		of[netip.Addr]("binding"), of[string]("previous-payload"), of[time.Time]("time"), of[map[string]time.Time]("silent-clients"),
	}
}

func of[T any](name string, memos ...string) kind {
	return kind{name, func(t *testing.T) { storedtest.Open[T](t, name, memos...) }, func(t *testing.T, data []byte) {
		value, err := stored.Decode[T]("etcd/0", data)
		if err != nil {
			if cause := reason.Of(err); cause.Level != reason.LevelBlocked || !strings.HasPrefix(cause.Line(), "etcd/0 ") {
				t.Errorf("%v does not block with the name of its source", err)
			}
			return
		}
		// What a hook has read and writes back must not look like a change to the next.
		first, _ := stored.Encode(value)
		value, err = stored.Decode[T]("itself", first)
		if second, _ := stored.Encode(value); err != nil || !bytes.Equal(first, second) {
			t.Errorf("%s reads back as %s (%v)", first, second, err)
		}
	}}
}

func TestGoldenFilesOpen(t *testing.T) {
	for _, k := range kinds() {
		t.Run(k.name, k.open)
	}
}

func FuzzEveryKind(f *testing.F) {
	all := kinds()
	for i, k := range all {
		for _, sample := range append(storedtest.Samples(f, k.name), []byte(`{"format":1,"data":null}`)) {
			f.Add(uint(i), sample)
		}
	}
	f.Fuzz(func(t *testing.T, i uint, data []byte) { all[i%uint(len(all))].decode(t, data) })
}
