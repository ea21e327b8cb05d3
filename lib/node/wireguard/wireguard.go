// Package wireguard is the encrypted tunnel. Each node makes its own key, and says the public half on its Node.
// Both families of pods' packets travel in IPv4 between nodes.
package wireguard

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/vishvananda/netlink"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"leadline/lib/base/disk"
	"leadline/lib/base/family"
	"leadline/lib/base/layout"
	"leadline/lib/base/loop"
	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
	"leadline/lib/kube"
	"leadline/lib/machine/podnet"
	"leadline/lib/machine/probe"
)

// CodePortTaken is another program or device on WireGuard's port.
const CodePortTaken reason.Code = "wireguard-port-taken"

const (
	device = "leadline-wg"
	// overhead is what WireGuard adds to each packet, with the outer IPv4 header.
	overhead   = 60
	annotation = kube.Prefix + "wireguard"
)

// Tunnel implements podnet.Tunnel.
type Tunnel struct{}

// end is what a node says of itself.
type end struct {
	Key      string         `json:"public-key"`
	Endpoint netip.AddrPort `json:"endpoint"`
}

// Leases implements podnet.Tunnel.
func (Tunnel) Leases(annotations map[string]string) podnet.Leases {
	text := annotations[annotation]
	if text == "" {
		return podnet.Leases{}
	}
	said, err := stored.Decode[end](annotation, []byte(text))
	if _, malformed := wgtypes.ParseKey(said.Key); err != nil || malformed != nil || !said.Endpoint.Addr().Is4() {
		return podnet.Leases{}
	}
	lease := podnet.Lease{Addr: said.Endpoint.Addr(), Port: said.Endpoint.Port(), ID: said.Key}
	return podnet.Leases{lease, lease}
}

// Annotations implements podnet.Tunnel.
func (Tunnel) Annotations() []string { return []string{annotation} }

// Lane implements podnet.Tunnel.
func (Tunnel) Lane(c podnet.Config, f family.Family) podnet.Lane {
	return podnet.Lane{Tunnel: podnet.WireGuard, Family: f, Device: device, Addr: c.Addr, Port: probe.UDP(c.Tunnels.WireGuardPort), Overhead: overhead}
}

// Claim implements podnet.Tunnel.
func (Tunnel) Claim(c podnet.Config) error { return steer(c) }

// Start implements podnet.Tunnel.
func (Tunnel) Start(ctx context.Context, c podnet.Config, nodes podnet.Nodes) (podnet.Subnets, error) {
	key, err := ownKey(c.Paths)
	if err := errors.Join(steer(c), err); err != nil {
		return podnet.Subnets{}, err
	}
	own := nodes.AwaitSubnets(ctx)
	if ctx.Err() != nil {
		return own, ctx.Err()
	}
	f := &follower{config: c, key: key, own: own, others: nodes.Others}
	if err := f.follow(); errors.Is(err, syscall.EADDRINUSE) {
		return own, reason.Blocked(CodePortTaken, "%d/udp is in use on this machine, and WireGuard needs it", c.Tunnels.WireGuardPort).
			WithFix("set option wireguard-port to a free port")
	} else if err != nil {
		return own, fmt.Errorf("cannot set up %s: %w", device, err)
	}
	go loop.Repeat(ctx, func() time.Duration {
		if err := f.follow(); err != nil && ctx.Err() == nil {
			slog.Warn("cannot keep WireGuard up to date", "error", err)
			return loop.Busy
		}
		return loop.Busy / 4
	})
	return own, announce(ctx, c, key.PublicKey())
}

// follower keeps the device in step with the nodes. It also sets up a new one at once, which it gets whenever wireguard-go restarts.
type follower struct {
	config podnet.Config
	key    wgtypes.Key
	own    podnet.Subnets
	others func() []podnet.Leases

	// index and peers are what it last set up.
	index int
	peers []podnet.Leases
}

func (f *follower) follow() error {
	link, err := ensureDevice()
	if err != nil {
		return err
	}
	peers, fresh := f.others(), link.Attrs().Index != f.index
	if fresh {
		err = raise(link, f.config, f.own)
	}
	if err == nil && (fresh || !slices.Equal(peers, f.peers)) {
		err = configure(f.key, f.config.Tunnels.WireGuardPort, peers)
	}
	if err == nil {
		f.index, f.peers = link.Attrs().Index, peers
	}
	return err
}

func ensureDevice() (netlink.Link, error) {
	if link, err := netlink.LinkByName(device); err == nil {
		return link, nil
	}
	if !InKernel() {
		return nil, errors.New("the kernel has no WireGuard, and wireguard-go does not run")
	}
	if err := netlink.LinkAdd(&netlink.Wireguard{LinkAttrs: netlink.LinkAttrs{Name: device}}); err != nil {
		return nil, err
	}
	return netlink.LinkByName(device)
}

func keyFile(paths layout.Paths) string { return paths.Key("wireguard") }

// ownKey makes one in place of any that is missing or damaged: the others take it up from the Node.
func ownKey(paths layout.Paths) (wgtypes.Key, error) {
	text, _ := os.ReadFile(keyFile(paths))
	key, err := wgtypes.ParseKey(strings.TrimSpace(string(text)))
	if err != nil {
		if key, err = wgtypes.GeneratePrivateKey(); err != nil {
			return key, err
		}
	}
	return key, disk.Write(keyFile(paths), []byte(key.String()+"\n"), disk.Private)
}

func announce(ctx context.Context, c podnet.Config, key wgtypes.Key) error {
	client, openErr := kube.Open(c.Kubeconfig, kube.Timeout, nil)
	text, err := stored.Encode(end{Key: key.String(), Endpoint: netip.AddrPortFrom(c.Addr, c.Tunnels.WireGuardPort)})
	if err := errors.Join(openErr, err); err != nil {
		return err
	}
	return kube.Annotate(ctx, client, c.Node, map[string]string{annotation: string(text)})
}

// Remove implements podnet.Tunnel. The key goes last, since it tells that there is anything to remove.
func (Tunnel) Remove(paths layout.Paths) error {
	if !disk.Exists(keyFile(paths)) {
		return nil
	}
	if err := errors.Join(unsteer(), podnet.RemoveDevices(device)); err != nil {
		return err
	}
	return disk.Remove(keyFile(paths))
}
