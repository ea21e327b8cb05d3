package netpolicy

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cloudnativelabs/kube-router/v2/pkg/utils"

	"leadline/lib/base/disk"
	"leadline/lib/base/family"
)

func TestFlatten(t *testing.T) {
	for entries, want := range map[string]string{
		"10.1.0.5 timeout 0,10.1.0.9":                         "[10.1.0.5/32 10.1.0.9/32]",
		"10.0.0.0/8,10.128.0.0/9 timeout 0 nomatch":           "[10.0.0.0/9]",
		"10.200.0.7/16,10.0.0.0/8,10.128.0.0/9 nomatch":       "[10.0.0.0/9 10.200.0.0/16]",
		"10.128.0.0/9,10.0.0.0/8,10.128.0.0/9 nomatch":        "[10.0.0.0/8]",
		"0.0.0.0/1,128.0.0.0/1":                               "[0.0.0.0/1 128.0.0.0/1]",
		"0.0.0.0/1,128.0.0.0/1,192.0.0.0/2 timeout 0 nomatch": "[0.0.0.0/1 128.0.0.0/2]",
	} {
		var words [][]string
		for entry := range strings.SplitSeq(entries, ",") {
			words = append(words, strings.Fields(entry))
		}
		if got, err := flatten(words); err != nil || fmt.Sprint(got) != want {
			t.Errorf("%s: got %v (%v), want %s", entries, got, err, want)
		}
	}
}

func TestFailure(t *testing.T) {
	for line, want := range map[string]string{
		"E1225 08:00:00.000000  7 x.go:1] full sync of network policies failed: failed to call iptables-restore: exit status 2 (iptables-restore v1.8.9 (nf_tables): no physdev": "iptables: no physdev",
		"E1225 08:00:00.000000  7 network_policy_controller.go:292] full sync of network policies failed: failed to run iptables-restore: exit 2":                                "failed to run iptables-restore: exit 2",
		"F1225 08:00:00.000000  7 network_policy_controller.go:371] Failed to verify rule":                                                                                       "Failed to verify rule",
		"error: cannot run iptables": "cannot run iptables",
		`E1225 08:00:00.000000  7 reflector.go:205] "Failed to watch" err="connection refused"`: "",
		Synced: "",
	} {
		if got := Failure(line); got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}

// The script is the library's own, so a release that writes another fails here.
func TestRestoreReadsWhatTheControllerWrites(t *testing.T) {
	folder := t.TempDir()
	must(t, disk.Write(filepath.Join(folder, IpsetName), nil, disk.Executable))
	t.Setenv("PATH", folder)
	got := ""
	for _, six := range []bool{false, true} {
		sets, err := utils.NewIPSet(six)
		must(t, err)
		sets.RefreshSet("a", [][]string{{map[bool]string{false: "10.0.0.1", true: "fd00::1"}[six], utils.OptionTimeout, "0"}}, utils.TypeHashIP)
		sets.RefreshSet("b", nil, utils.TypeHashNet)
		must(t, restore(strings.NewReader(utils.BuildIPSetRestore(sets, nil)), func(name string, f family.Family, prefixes []netip.Prefix) error {
			got += fmt.Sprintln(name, f, prefixes)
			return nil
		}))
	}
	if want := "a IPv4 [10.0.0.1/32]\nb IPv4 []\ninet6:a IPv6 [fd00::1/128]\ninet6:b IPv6 []\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
