package trace

import (
	"net"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// deviceDown names a device that the packets need and that cannot send.
func deviceDown(w *watch) (by, fix string) {
	addrs, _ := w.kernel.AddrList(nil, netlink.FAMILY_ALL)
	for _, l := range w.legs {
		devices := []netlink.Link{l.device}
		// A device that is down has lost its routes, and kept its address.
		for _, addr := range addrs {
			if covers(addr.IPNet, l.to) {
				if device, err := w.kernel.LinkByIndex(addr.LinkIndex); err == nil {
					devices = append(devices, device)
				}
			}
		}
		for _, device := range devices {
			switch {
			case device == nil:
			case device.Attrs().Flags&net.FlagUp == 0:
				return device.Attrs().Name + " is down", "ip link set " + device.Attrs().Name + " up"
			case device.Attrs().RawFlags&unix.IFF_LOWER_UP == 0:
				return device.Attrs().Name + " has no carrier", "check its link"
			}
		}
	}
	return "", ""
}
