package node

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"leadline/lib/base/disk"
	"leadline/lib/machine/firewall"
	"leadline/lib/machine/supervisor"
	"leadline/lib/release/payload"
)

const (
	networkd = "systemd-networkd.service"
	// unmanagedPath sorts before netplan's files, one of which may match every device.
	unmanagedPath = "/etc/systemd/network/00-leadline.network"
	foreignPath   = "/etc/systemd/networkd.conf.d/10-leadline.conf"
	foreignConfig = "[Network]\nManageForeignRoutes=no\nManageForeignRoutingPolicyRules=no\n"
)

// prepare gives the machine what it lacks to be a node.
func (n Node) prepare(ctx context.Context, self Self) error {
	return errors.Join(n.lendIptables(self.Payload), n.restrainNetworkd(ctx))
}

// lendIptables puts the payload's on PATH for as long as the machine has none. It
// is the nftables kind, and so no substitute where the legacy kind has rules.
func (n Node) lendIptables(active *payload.Payload) (err error) {
	needed := !n.machine().HasIptables(n.ToolPath("iptables")) && !firewall.UsesLegacy()
	for _, file := range active.Files {
		folder, name := filepath.Split(file.Path)
		if needed && strings.HasPrefix(folder, payload.IptablesDir+"/") {
			n.Own(filepath.Join(active.Dir, file.Path))
		}
		switch {
		case folder != payload.IptablesDir+"/bin/":
		case needed:
			err = errors.Join(err, n.InstallTool(filepath.Join(n.Store().Link(), file.Path), nil))
		default:
			err = errors.Join(err, n.RemoveTool(name))
		}
	}
	return err
}

// restrainNetworkd keeps systemd-networkd from the pods' devices, and from routes and rules that it did not make.
func (n Node) restrainNetworkd(ctx context.Context) error {
	unmanaged := fmt.Appendf(nil, "[Match]\nName=%s veth????????\n\n[Link]\nUnmanaged=yes\n", strings.Join(PodNetwork().AllDevices(), " "))
	devices, routes := n.Paths.Host(unmanagedPath), n.Paths.Host(foreignPath)
	n.Own(devices, routes)
	known := disk.Holds(devices, unmanaged, disk.Public)
	err := errors.Join(disk.Write(devices, unmanaged, disk.Public), disk.Write(routes, []byte(foreignConfig), disk.Public))
	if err != nil || known || !disk.Exists(n.Paths.Host("/run/systemd/netif/state")) || !supervisor.SystemdActive(ctx, networkd) {
		return err
	}
	return supervisor.ReloadNetworks(ctx)
}

func (n Node) removeNetworkdFiles() error {
	return errors.Join(disk.Remove(n.Paths.Host(unmanagedPath)), disk.Remove(n.Paths.Host(foreignPath)))
}
