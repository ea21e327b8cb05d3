package probe

import (
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Port is a port number with its protocol, or a protocol that has no ports.
type Port struct {
	Number   uint16 `json:"number"`
	Protocol string `json:"protocol"`
}

// TCP returns a TCP port.
func TCP(number uint16) Port { return Port{Number: number, Protocol: "tcp"} }

// UDP returns a UDP port.
func UDP(number uint16) Port { return Port{Number: number, Protocol: "udp"} }

// IPIP is IP in IP.
func IPIP() Port { return Port{Protocol: "ipip"} }

// ParsePort reads what String writes, and a port after its protocol as well.
func ParsePort(text string) (Port, error) {
	number, protocol, _ := strings.Cut(strings.ToLower(text), "/")
	if _, err := strconv.Atoi(number); err != nil {
		number, protocol = protocol, number
	}
	port := Port{Protocol: protocol}
	parsed, err := strconv.ParseUint(number, 10, 16)
	if port.Number = uint16(parsed); port.IPProtocol() != 0 && (port.HasPorts() && err == nil && parsed > 0 || !port.HasPorts() && number == "") {
		return port, nil
	}
	return Port{}, fmt.Errorf("%.40q is neither a port such as 179/tcp or 4789/udp, nor ipip, gre or esp", text)
}

// HasPorts reports whether it is one of TCP or UDP.
func (p Port) HasPorts() bool { return p.Protocol == "tcp" || p.Protocol == "udp" }

// IPProtocol returns the protocol's number, or 0 for an unknown one.
func (p Port) IPProtocol() uint8 {
	return map[string]uint8{"tcp": unix.IPPROTO_TCP, "udp": unix.IPPROTO_UDP, "ipip": unix.IPPROTO_IPIP, "gre": unix.IPPROTO_GRE, "esp": unix.IPPROTO_ESP}[p.Protocol]
}

// Match returns the protocol as every firewall takes it: to iptables "ipip" is another than IP in IP.
func (p Port) Match() string {
	if p.HasPorts() {
		return p.Protocol
	}
	return strconv.Itoa(int(p.IPProtocol()))
}

func (p Port) String() string {
	if !p.HasPorts() {
		return fmt.Sprintf("%s (protocol %d)", p.Protocol, p.IPProtocol())
	}
	return fmt.Sprintf("%d/%s", p.Number, p.Protocol)
}

// Name is String without spaces.
func (p Port) Name() string {
	name, _, _ := strings.Cut(p.String(), " ")
	return name
}
