package netpolicy

import (
	"fmt"
	"strings"
	"testing"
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
