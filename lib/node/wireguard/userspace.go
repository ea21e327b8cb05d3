package wireguard

import (
	"context"
	"fmt"
	"io"
	"net"
	"runtime"

	"github.com/vishvananda/netlink"
	"golang.zx2c4.com/wireguard/conn"
	wgdevice "golang.zx2c4.com/wireguard/device"
	"golang.zx2c4.com/wireguard/ipc"
	"golang.zx2c4.com/wireguard/tun"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
)

// Job runs wireguard-go, for a kernel that has no WireGuard.
const Job agentapi.Job = "wireguard"

// HealthSocket returns where that answers for as long as it works.
func HealthSocket(paths layout.Paths) string { return paths.State("wireguard.sock") }

// InKernel reports whether the kernel has WireGuard. Asking loads its module.
func InKernel() bool {
	_, err := netlink.GenlFamilyGet("wireguard")
	return err == nil
}

// Serve makes the device and carries its packets, until ctx ends or it is deleted. The agent sets it up.
func Serve(ctx context.Context, paths layout.Paths) error {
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
	// It is the socket at which wg looks, too.
	settings, err := ipc.UAPIListen(device, file)
	if err != nil {
		return err
	}
	defer settings.Close()
	_ = disk.Remove(HealthSocket(paths)) // Listen tells if it is still there.
	health, err := new(net.ListenConfig).Listen(ctx, "unix", HealthSocket(paths))
	if err != nil {
		return err
	}
	defer health.Close()
	failed := make(chan error, 2)
	go func() { failed <- accept(settings, engine.IpcHandle) }()
	go func() {
		failed <- accept(health, func(caller net.Conn) {
			defer caller.Close()
			// The settings hold the private key, so only that they can be read is told.
			if _, err := caller.Read(make([]byte, 512)); err == nil && engine.IpcGetOperation(io.Discard) == nil {
				fmt.Fprintln(caller, "ok")
			}
		})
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

func accept(listener net.Listener, serve func(net.Conn)) error {
	for {
		caller, err := listener.Accept()
		if err != nil {
			return err
		}
		go serve(caller)
	}
}
