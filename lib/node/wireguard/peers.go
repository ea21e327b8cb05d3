package wireguard

import (
	"net"
	"net/netip"
	"slices"
	"time"

	"go4.org/netipx"
	"golang.zx2c4.com/wireguard/wgctrl"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"leadline/lib/base/family"
	"leadline/lib/machine/podnet"
)

// keepAlive holds the way open through a firewall that lets only one side begin.
const keepAlive = 25 * time.Second

// peersOf returns one for each node, which may send from its own subnets and no others.
func peersOf(own wgtypes.Key, nodes []podnet.Leases) (peers []wgtypes.PeerConfig) {
	seen := map[wgtypes.Key]bool{own.PublicKey(): true}
	for _, leases := range nodes {
		lease, subnets := leases[family.IPv4], leases.Subnets()
		key, err := wgtypes.ParseKey(lease.ID)
		if err != nil || seen[key] {
			continue
		}
		seen[key] = true
		peer := wgtypes.PeerConfig{
			PublicKey: key, Endpoint: net.UDPAddrFromAddrPort(netip.AddrPortFrom(lease.Addr, lease.Port)),
			PersistentKeepaliveInterval: new(keepAlive), ReplaceAllowedIPs: true,
		}
		for _, subnet := range family.Valid(subnets[:]...) {
			peer.AllowedIPs = append(peer.AllowedIPs, *netipx.PrefixIPNet(subnet))
		}
		peers = append(peers, peer)
	}
	return peers
}

// changes returns what turns the peers that a device has into those that are wanted. The rest keep their sessions.
// An endpoint that WireGuard has learnt from a peer's own packets counts as right.
func changes(have []wgtypes.Peer, wanted []wgtypes.PeerConfig) (due []wgtypes.PeerConfig) {
	held := map[wgtypes.Key]wgtypes.Peer{}
	for _, peer := range have {
		held[peer.PublicKey] = peer
	}
	for _, want := range wanted {
		peer, found := held[want.PublicKey]
		delete(held, want.PublicKey)
		reaches := peer.Endpoint.String() == want.Endpoint.String() || time.Since(peer.LastHandshakeTime) < sessionLife && peer.Endpoint != nil && peer.Endpoint.Port == want.Endpoint.Port
		if !found || !reaches || !slices.Equal(sorted(peer.AllowedIPs), sorted(want.AllowedIPs)) {
			due = append(due, want)
		}
	}
	for key := range held {
		due = append(due, wgtypes.PeerConfig{PublicKey: key, Remove: true})
	}
	return due
}

// sessionLife is how long WireGuard uses the keys of one handshake.
const sessionLife = 3 * time.Minute

func sorted(ranges []net.IPNet) (prefixes []netip.Prefix) {
	for _, r := range ranges {
		prefixes = append(prefixes, podnet.PrefixOf(&r))
	}
	slices.SortFunc(prefixes, netipx.ComparePrefix)
	return prefixes
}

// withDevice reads the device, whether the kernel runs it or wireguard-go.
func withDevice(use func(*wgctrl.Client, *wgtypes.Device) error) error {
	client, err := wgctrl.New()
	if err != nil {
		return err
	}
	defer client.Close()
	state, err := client.Device(device)
	if err != nil {
		return err
	}
	return use(client, state)
}

func configure(key wgtypes.Key, port uint16, nodes []podnet.Leases) error {
	return withDevice(func(client *wgctrl.Client, have *wgtypes.Device) error {
		config := wgtypes.Config{Peers: changes(have.Peers, peersOf(key, nodes))}
		if have.PrivateKey != key {
			config.PrivateKey = &key
		}
		if have.ListenPort != int(port) {
			// wireguard-go would not say why it fails.
			trial, err := net.ListenUDP("udp", &net.UDPAddr{Port: int(port)})
			if err != nil {
				return err
			}
			_ = trial.Close()
			config.ListenPort = new(int(port))
		}
		return client.ConfigureDevice(device, config)
	})
}
