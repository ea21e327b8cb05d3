package lab

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"

	"github.com/mdlayher/packet"
	"golang.org/x/sys/unix"

	"leadline/lib/base/disk"
)

const (
	switchName = "leadline-switch"
	// SwitchAddress is the machines' gateway, and where Listen is reached.
	SwitchAddress = "10.77.0.1"
	// Subnet holds every IPv4 address in the lab.
	Subnet = "10.77.0.0/24"
	// Subnet6 holds those of IPv6, which only containers have.
	Subnet6 = "fd77::/64"

	ethernetMTU = 1500
)

func namespacePath(name string) string {
	return filepath.Join("/run/netns", name)
}

// ip runs iproute2 commands, one a line, in a network namespace.
func ip(ctx context.Context, namespace, format string, args ...any) error {
	return run(ctx, fmt.Sprintf(format, args...), "ip", "-netns", namespace, "-batch", "-")
}

func addNamespace(ctx context.Context, name string) error {
	if err := run(ctx, "", "ip", "netns", "add", name); err != nil {
		return fmt.Errorf("cannot make a network namespace (a container must be privileged): %w", err)
	}
	return nil
}

// tune gives a namespace settings under /proc/sys/net, which it would otherwise inherit from the host.
func tune(name string, sysctls map[string]string) error {
	return inNamespace(namespacePath(name), func() error {
		for key, value := range sysctls {
			if err := os.WriteFile(filepath.Join("/proc/sys/net", key), []byte(value), disk.Public); err != nil {
				return fmt.Errorf("cannot set up namespace %s: %w", name, err)
			}
		}
		return nil
	})
}

func deleteNamespace(ctx context.Context, name string) error {
	if !disk.Exists(namespacePath(name)) {
		return nil
	}
	return run(ctx, "", "ip", "netns", "delete", name)
}

// inNamespace runs do on a thread that has joined the namespace at path.
func inNamespace(path string, do func() error) error {
	namespace, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("cannot enter a namespace of the lab: %w", err)
	}
	defer namespace.Close()
	done := make(chan error)
	go func() {
		// Never unlocked, so that the thread ends with the goroutine.
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() {
			// The main thread cannot end, and /proc/self shows its namespaces. Hold it and use another.
			defer runtime.UnlockOSThread()
			done <- inNamespace(path, do)
			return
		}
		if err := unix.Setns(int(namespace.Fd()), 0); err != nil {
			done <- fmt.Errorf("cannot enter %s: %w", path, err)
			return
		}
		done <- do()
	}()
	return <-done
}

func startSwitch(ctx context.Context) error {
	if err := addNamespace(ctx, switchName); err != nil {
		return err
	}
	err := tune(switchName, map[string]string{
		"ipv4/ip_forward":                 "0",
		"ipv4/icmp_ratemask":              "0", // a rule that rejects must answer every packet
		"bridge/bridge-nf-call-iptables":  "1",
		"bridge/bridge-nf-call-ip6tables": "1",
	})
	if err != nil {
		return err
	}
	// A bridge with no address of its own borrows a port's, and changes it when that machine leaves.
	return ip(ctx, switchName, `link set lo up
link add br0 up address 02:77:00:00:00:01 type bridge
address add %s/24 dev br0
address add %s/64 dev br0 nodad`, SwitchAddress, IPv6(netip.MustParseAddr(SwitchAddress)))
}

// IPv6 returns the address that goes with one of Subnet: fd77::11 with 10.77.0.11.
func IPv6(addr netip.Addr) netip.Addr {
	return netip.MustParseAddr(fmt.Sprintf("%s%d", netip.MustParsePrefix(Subnet6).Addr(), addr.As4()[3]))
}

// plug connects a container's new network stack to the switch.
func (m *machine) plug(ctx context.Context, mtu int) error {
	err := tune(m.name(), map[string]string{
		"ipv4/ip_forward":             "0",
		"ipv6/conf/all/forwarding":    "0",
		"ipv4/conf/all/rp_filter":     "2",
		"ipv4/conf/default/rp_filter": "2",
	})
	if err != nil {
		return err
	}
	err = ip(ctx, switchName, "link add %s up master br0 type veth peer name eth0 netns %s", m.hostname(), m.name())
	if err != nil {
		return err
	}
	// A veth would hand the switch 64 kB at a time. Between machines, rules must see packets of their real size.
	offload := "gso_max_segs 1"
	six := fmt.Sprintf("address add %s/64 dev eth0 nodad\nroute add default via %s", IPv6(m.Address), IPv6(netip.MustParseAddr(SwitchAddress)))
	if m.ID == Controller {
		offload, six = "", ""
	}
	return ip(ctx, m.name(), `link set lo up
link set eth0 address %s mtu %d %s up
address add %s/24 dev eth0
route add default via %s
%s`, m.mac(), mtu, offload, m.Address, SwitchAddress, six)
}

func (m *machine) mac() string { return fmt.Sprintf("02:77:00:00:00:%02x", m.ID.address().As4()[3]) }

// unplug takes the machine off the switch at once; the kernel frees a namespace's devices only later.
func (m *machine) unplug(ctx context.Context) error {
	if plugged := ip(ctx, switchName, "link show %s", m.hostname()) == nil; !plugged {
		return nil
	}
	return ip(ctx, switchName, "link delete %s", m.hostname())
}

// Dial connects from the switch to an address in the lab. The host must be an IP address.
func (*Lab) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return dialFrom(ctx, switchName, network, address)
}

// DialOn is Dial from a container, whose own loopback it reaches too.
func (*Lab) DialOn(ctx context.Context, id ID, network, address string) (net.Conn, error) {
	return dialFrom(ctx, (&machine{ID: id}).name(), network, address)
}

func dialFrom(ctx context.Context, namespace, network, address string) (conn net.Conn, err error) {
	// A name would be looked up, and perhaps dialled, on threads outside the namespace.
	if _, err := netip.ParseAddrPort(address); err != nil {
		return nil, fmt.Errorf("cannot dial %s: the lab has no name service", address)
	}
	err = inNamespace(namespacePath(namespace), func() error {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// Listen opens a TCP port at SwitchAddress, which every machine can reach; 0 picks a free one.
func (*Lab) Listen(ctx context.Context, port uint16) (listener net.Listener, err error) {
	err = inNamespace(namespacePath(switchName), func() error {
		listener, err = new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprintf("%s:%d", SwitchAddress, port))
		return err
	})
	return listener, err
}

// Capture returns every frame on a machine's port of the switch, in both directions.
func (*Lab) Capture(id ID) (frames net.PacketConn, err error) {
	err = inNamespace(namespacePath(switchName), func() error {
		port, err := net.InterfaceByName((&machine{ID: id}).hostname())
		if err != nil {
			return fmt.Errorf("machine %s is not on the switch: %w", id, err)
		}
		frames, err = packet.Listen(port, packet.Raw, unix.ETH_P_ALL, nil)
		return err
	})
	return frames, err
}
