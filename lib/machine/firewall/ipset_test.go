package firewall

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"leadline/lib/base/family"
	"leadline/lib/machine/netnstest"
)

func TestASetHoldsJustWhatItWasLastGiven(t *testing.T) {
	netnstest.Run(t, func(netnstest.Pair) {
		for f, steps := range map[family.Family][]string{
			family.IPv4: {"10.0.0.1/32 10.0.1.0/24", "10.0.0.0/31 10.0.1.0/24 10.0.2.2/32", "10.0.0.1/32", ""},
			family.IPv6: {"fd00::1/128 fd01::/64", "fd00::/127 fd01::/64"},
		} {
			for _, step := range steps {
				var want []netip.Prefix
				for text := range strings.FieldsSeq(step) {
					want = append(want, netip.MustParsePrefix(text))
				}
				if err := ReplaceSet(f.String(), f, want); err != nil {
					t.Fatal(err)
				}
				got, err := members(f.String())
				if slices.SortFunc(got, netip.Prefix.Compare); err != nil || !slices.Equal(got, want) {
					t.Errorf("got %v (%v), want %v", got, err, want)
				}
			}
		}
	})
}
