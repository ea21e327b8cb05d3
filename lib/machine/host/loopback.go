package host

import (
	"net"

	"leadline/lib/base/reason"
)

// CodeLoopbackDown means that the machine's programs cannot reach each other.
const CodeLoopbackDown reason.Code = "loopback-down"

// CheckLoopback names a loopback device that is down, under which every health check fails.
func CheckLoopback() error {
	if device, err := net.InterfaceByName("lo"); err == nil && device.Flags&net.FlagUp == 0 {
		return reason.Blocked(CodeLoopbackDown, "this machine's loopback device is down").WithFix("ip link set lo up")
	}
	return nil
}
