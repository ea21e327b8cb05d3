package host

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"leadline/lib/base/reason"
)

// CodePortTaken means that another program listens on a port of the cluster.
const CodePortTaken reason.Code = "port-taken"

// PortWatch finds other programs on the cluster's ports. It searches the processes
// only when it meets a new socket. It is safe for concurrent use.
type PortWatch struct {
	machine Machine
	ours    string

	mu    sync.Mutex
	known map[socket][]process
}

// NewPortWatch returns a watch that takes programs under the folder ours as friends.
func NewPortWatch(m Machine, ours string) *PortWatch {
	return &PortWatch{machine: m, ours: ours, known: map[socket][]process{}}
}

// Check names a foreign TCP listener on one of ports.
func (w *PortWatch) Check(ports []uint16) error {
	port, holder, err := w.foreign("tcp", ports)
	if err != nil || holder == "" {
		return err
	}
	return reason.Blocked(CodePortTaken, "%d/tcp is held by %s", port, holder).WithFix("stop it or move it to another port")
}

// foreign describes the first foreign holder of one of ports, if there is one.
func (w *PortWatch) foreign(protocol string, ports []uint16) (port uint16, holder string, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	sockets, err := w.refresh(protocol, ports)
	if err != nil {
		return 0, "", err
	}
	for _, s := range sockets {
		holders := w.known[s]
		switch {
		case len(holders) == 0:
			return s.port, "the kernel or a container", nil
		case !slices.ContainsFunc(holders, func(p process) bool { return w.machine.isOurs(p, w.ours) }):
			return s.port, holders[0].String(), nil
		}
	}
	return 0, "", nil
}

// refresh returns the sockets on ports, each with its holders in w.known.
func (w *PortWatch) refresh(protocol string, ports []uint16) ([]socket, error) {
	sockets, err := w.machine.sockets(protocol, ports)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(w.known, func(s socket, holders []process) bool {
		ended := len(holders) > 0 && !w.machine.has("proc", strconv.Itoa(holders[0].PID))
		return ended || !slices.Contains(sockets, s)
	})
	fresh := slices.DeleteFunc(slices.Clone(sockets), func(s socket) bool { _, ok := w.known[s]; return ok })
	if len(fresh) == 0 {
		return sockets, nil
	}
	holders, err := w.machine.socketHolders(fresh)
	if err != nil {
		return nil, err
	}
	for _, s := range fresh {
		w.known[s] = holders[s]
	}
	// A socket that closed during the search has no holder, and is nobody's fault.
	still, err := w.machine.sockets(protocol, ports)
	return slices.DeleteFunc(sockets, func(s socket) bool { return !slices.Contains(still, s) }), err
}

type socket struct {
	port  uint16
	inode uint64
}

// sockets returns the TCP listeners or the UDP sockets on ports. IPv6 counts,
// because a socket on :: holds the IPv4 port too.
func (m Machine) sockets(protocol string, ports []uint16) ([]socket, error) {
	proc, err := m.proc()
	if err != nil {
		return nil, fmt.Errorf("cannot list sockets: %w", err)
	}
	var table procfs.NetIPSocket
	if protocol == "tcp" {
		table, err = bothFamilies(proc.NetTCP, proc.NetTCP6) //nolint:staticcheck // Netlink, its successor, needs the module tcp_diag and ignores Root.
	} else {
		table, err = bothFamilies(proc.NetUDP, proc.NetUDP6)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot list %s sockets: %w", protocol, err)
	}
	var found []socket
	for _, line := range table {
		if port := uint16(line.LocalPort); slices.Contains(ports, port) && (protocol != "tcp" || line.St == unix.BPF_TCP_LISTEN) {
			found = append(found, socket{port: port, inode: line.Inode})
		}
	}
	return found, nil
}

func bothFamilies[T procfs.NetTCP | procfs.NetUDP](v4, v6 func() (T, error)) (procfs.NetIPSocket, error) {
	four, err := v4()
	six, err6 := v6()
	if !errors.Is(err6, fs.ErrNotExist) { // IPv6 may be turned off.
		err = errors.Join(err, err6)
	}
	return append(procfs.NetIPSocket(four), six...), err
}
