package controlplane

import (
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"leadline/lib/controlplane/ownership"
	"leadline/lib/interfaces/control"
	"leadline/lib/interfaces/escrow"
)

func TestKeysFromBeforeThereWereIDsHaveOneOfTheirOwn(t *testing.T) {
	old, other := Keys{Encryption: "one"}, Keys{Encryption: "another"}
	if old.ClusterID() == other.ClusterID() || strings.HasPrefix(old.Mark().Passphrase, old.ClusterID()) {
		t.Errorf("the IDs are %s and %s, and the mark is %+v", old.ClusterID(), other.ClusterID(), old.Mark())
	}
	// Marks in etcd and in snapshots hold this value.
	if got, want := old.ClusterID(), "1526ad13e03bab582ed12bafb5"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestASealedDepositOpensOnlyWithItsMark(t *testing.T) {
	keys, err := NewKeys(control.Identity{PodRange: netip.MustParsePrefix("10.244.0.0/16"), ServiceRange: netip.MustParsePrefix("10.96.0.0/16")}, time.Now())
	if err != nil {
		t.Fatal(err)
	}
	content, err := keys.SealedDeposit().Pack()
	if err != nil {
		t.Fatal(err)
	}
	if _, err := Unpack(escrow.Parcel{Content: content}, ownership.Mark{}); err == nil {
		t.Error("it opens with no mark")
	}
	if got, err := Unpack(escrow.Parcel{Content: content}, keys.Mark()); err != nil || !reflect.DeepEqual(got, keys) {
		t.Errorf("with its mark it opens as cluster %s, with %v", got.ID, err)
	}
}
