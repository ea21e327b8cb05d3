package bridge

import (
	"os"
	"strings"

	"leadline/lib/base/layout"
	"leadline/lib/machine/podnet"
)

// inspectForwarding finds a device of ours that does not forward on a machine that does. The machine's own switch is the charm's to keep.
func inspectForwarding(paths layout.Paths, devices []string) *podnet.Damage {
	file := func(device string) string { return paths.Host("/proc/sys/net/ipv4/conf/" + device + "/forwarding") }
	off := func(device string) bool {
		value, _ := os.ReadFile(file(device)) // A device that is not there has no switch.
		return strings.TrimSpace(string(value)) == "0"
	}
	for _, device := range devices {
		if off(device) && !off("all") {
			damage := podnet.Damaged(device, "had forwarding turned off")
			damage.Mend = func() error { return os.WriteFile(file(device), []byte("1"), 0) }
			return damage
		}
	}
	return nil
}
