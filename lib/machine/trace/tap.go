package trace

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

const (
	// snapLength holds an ARP packet. Others are only counted.
	snapLength = 28
	// mostPackets bounds a read while more keep coming.
	mostPackets = 256
)

// tap is a packet socket on all devices. One that could not be opened sees nothing.
type tap int

const noTap tap = -1

func openTap(f filter) tap {
	program, err := f.program()
	if err != nil {
		return noTap
	}
	// With no protocol it takes nothing until it is bound, by when it has its filter.
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return noTap
	}
	err = unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]})
	if err != nil || unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: networkOrder(unix.ETH_P_ALL)}) != nil {
		tap(fd).close()
		return noTap
	}
	return tap(fd)
}

func networkOrder(n uint16) uint16 {
	return binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, n))
}

func (t tap) open() bool { return t != noTap }

// close does not wait, as the kernel does for its other processors.
func (t tap) close() {
	if t.open() {
		go func() { _ = unix.Close(int(t)) }()
	}
}

// read takes the packets that have passed, without waiting.
func (t tap) read() (packets [][]byte) {
	for t.open() && len(packets) < mostPackets {
		packet := make([]byte, snapLength)
		n, err := unix.Read(int(t), packet)
		if err != nil {
			break
		}
		packets = append(packets, packet[:n])
	}
	return packets
}

func (t tap) count() int { return len(t.read()) }
