package etcdadmin

import (
	"slices"
	"testing"

	"go.etcd.io/etcd/api/v3/authpb"
)

func TestAGuestHasEveryKeyButKubernetes(t *testing.T) {
	for key, want := range map[string]bool{
		"/registry/": false, "/registry/secrets/default/a": false, "/registry/\xff": false, "/leadline/etcd/lineage": false, "compact_rev_key": false,
		"\x00": true, "/calico/pool": true, "/registry": true, "/registry0": true, "/other": true, "compact_rev_key2": true, "\xff\xff": true,
	} {
		granted := slices.ContainsFunc(GuestPermissions(), func(p *authpb.Permission) bool {
			return string(p.Key) <= key && (key < string(p.RangeEnd) || string(p.RangeEnd) == "\x00")
		})
		if granted != want {
			t.Errorf("%q is granted: %t", key, granted)
		}
	}
}
