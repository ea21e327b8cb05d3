package flannel

import (
	"cmp"
	"net/netip"
	"strings"
	"testing"

	"leadline/lib/base/layout"
	"leadline/lib/machine/podnet"
)

func TestTheRuntimeFindsTheConfiguration(t *testing.T) {
	paths := layout.Paths{Root: t.TempDir(), Role: layout.Worker}
	before := Network{}.Configured(paths)
	err := Configure(paths, netip.MustParsePrefix("10.244.0.0/16"), netip.MustParsePrefix("10.244.3.0/24"), 1450)
	if after := (Network{}).Configured(paths); err != nil || before || !after {
		t.Fatalf("configured before: %t, after: %t (%v)", before, after, err)
	}
	network, err := podnet.InEffect(paths)
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{`"bridge":"cni0"`, `"mtu":1450`, `"subnet":"10.244.3.0/24"`, `"dst":"10.244.0.0/16"`} {
		if got := string(network.Plugins[0].Bytes); !strings.Contains(got, want) {
			t.Errorf("%s lacks %s", got, want)
		}
	}
}

func TestTheOptionOnlyLowersTheMTU(t *testing.T) {
	for option, lowered := range map[int]int{0: 0, 1400: 1400, 1 << 20: 0} {
		device, got, err := underlay(podnet.Config{Addr: netip.MustParseAddr("127.0.0.1"), MTU: option})
		if err != nil {
			t.Fatal(err)
		}
		if want := cmp.Or(lowered, device.MTU); got != want {
			t.Errorf("with mtu=%d: got %d, want %d", option, got, want)
		}
	}
}
