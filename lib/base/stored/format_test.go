package stored_test

import (
	"bytes"
	"strings"
	"testing"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/pki"
	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
	"leadline/lib/base/stored/storedtest"
	"leadline/lib/controlplane"
	"leadline/lib/etcd/etcddata"
	"leadline/lib/etcd/etcdpeers"
	"leadline/lib/etcd/etcdunit"
	"leadline/lib/interfaces/control"
	"leadline/lib/interfaces/etcdrel"
	"leadline/lib/node/mesh"
	"leadline/lib/release/payload"
)

// kind is a stored type with the name of its sample. A type that its package
// keeps to itself is tested there.
type kind struct {
	name   string
	open   func(*testing.T)
	decode func(*testing.T, []byte)
}

func kinds() []kind {
	return []kind{
		of[control.Cluster]("cluster"), of[control.Server]("server"), of[control.Registration]("member"), of[control.Credentials]("node-credentials"),
		of[controlplane.Keys]("cluster-keys"), of[controlplane.Shared]("shared"),
		of[etcdrel.Request]("request"), of[etcdrel.Offer]("offer"), of[etcdpeers.Cluster]("charter"), of[etcdpeers.Peer]("peer"),
		of[pki.Authority]("etcd-ca"), of[etcddata.Origin]("origin"),
		of[etcdunit.Memory]("etcd-member", ".copied"), // The S3 store itself says what it has.
		of[agentapi.Plan]("plan"), of[agentapi.Verdict]("verdict"), of[mesh.View]("probes"), of[payload.Manifest]("manifest"),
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

func TestFormat1StillOpens(t *testing.T) {
	for _, k := range kinds() {
		t.Run(k.name, k.open)
	}
}

func FuzzEveryKind(f *testing.F) {
	all := kinds()
	for i, k := range all {
		f.Add(uint(i), storedtest.Sample(f, k.name))
		f.Add(uint(i), []byte(`{"format":1,"data":null}`))
	}
	f.Fuzz(func(t *testing.T, i uint, data []byte) { all[i%uint(len(all))].decode(t, data) })
}
