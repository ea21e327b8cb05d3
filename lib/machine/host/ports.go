package host

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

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
		ended := len(holders) > 0 && !w.machine.has("proc", holders[0].pid)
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
	var found []socket
	for _, table := range []string{protocol, protocol + "6"} {
		file, err := os.Open(m.path("proc/net", table))
		if errors.Is(err, fs.ErrNotExist) && table != protocol {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("cannot list sockets: %w", err)
		}
		all, err := parseSockets(file, protocol == "tcp")
		if err := errors.Join(err, file.Close()); err != nil {
			return nil, fmt.Errorf("cannot list %s sockets: %w", table, err)
		}
		found = append(found, slices.DeleteFunc(all, func(s socket) bool { return !slices.Contains(ports, s.port) })...)
	}
	return found, nil
}

// parseSockets reads a table of /proc/net. The kernel lists listeners first, so
// stopping after them spares it printing every connection of a busy node.
func parseSockets(table io.Reader, listenersOnly bool) ([]socket, error) {
	const local, state, inode, listening = 1, 3, 9, "0A"
	var sockets []socket
	lines := bufio.NewScanner(table)
	lines.Scan() // The heading.
	for lines.Scan() {
		fields := strings.Fields(lines.Text())
		if len(fields) <= inode {
			return nil, fmt.Errorf("short line %q", lines.Text())
		}
		if listenersOnly && fields[state] != listening {
			break
		}
		_, hexPort, _ := strings.Cut(fields[local], ":")
		port, badPort := strconv.ParseUint(hexPort, 16, 16)
		number, badInode := strconv.ParseUint(fields[inode], 10, 64)
		if err := errors.Join(badPort, badInode); err != nil {
			return nil, err
		}
		sockets = append(sockets, socket{port: uint16(port), inode: number})
	}
	return sockets, lines.Err()
}
