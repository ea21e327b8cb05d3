package wireguard

import (
	"context"
	"fmt"
	"runtime"

	"github.com/vishvananda/netlink"
	"golang.zx2c4.com/wireguard/conn"
	wgdevice "golang.zx2c4.com/wireguard/device"
	"golang.zx2c4.com/wireguard/ipc"
	"golang.zx2c4.com/wireguard/tun"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/layout"
)

const (
	// Job runs wireguard-go, for a kernel that has no WireGuard.
	Job agentapi.Job = "wireguard"
	// Socket is where that takes its settings, and where wg looks for it.
	Socket = "/var/run/wireguard/" + device + ".sock"
)

// InKernel reports whether the kernel has WireGuard. Asking loads its module.
func InKernel() bool {
	_, err := netlink.GenlFamilyGet("wireguard")
	return err == nil
}

// Serve makes the device and carries its packets, until ctx ends or it is deleted. The agent sets it up.
func Serve(ctx context.Context, _ layout.Paths) error {
	runtime.SetDefaultGOMAXPROCS()
	link, err := tun.CreateTUN(device, wgdevice.DefaultMTU)
	if err != nil {
		return fmt.Errorf("the kernel has no WireGuard, and /dev/net/tun cannot stand in: %w", err)
	}
	engine := wgdevice.NewDevice(link, conn.NewDefaultBind(), wgdevice.NewLogger(wgdevice.LogLevelError, ""))
	defer engine.Close()
	file, err := ipc.UAPIOpen(device)
	if err != nil {
		return err
	}
	listener, err := ipc.UAPIListen(device, file)
	if err != nil {
		return err
	}
	defer listener.Close()
	failed := make(chan error, 1)
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				failed <- err
				return
			}
			go engine.IpcHandle(client)
		}
	}()
	select {
	case <-ctx.Done():
		return nil
	case <-engine.Wait():
		return fmt.Errorf("%s was deleted", device)
	case err := <-failed:
		return err
	}
}
