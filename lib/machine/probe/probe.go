// Package probe sends real packets and reports what became of them. It draws
// no conclusions: package diagnose does.
package probe

import (
	"net/netip"
	"time"

	"leadline/lib/base/pki"
	"leadline/lib/machine/trace"
)

// Outcome is what became of a probe. The numbers travel in echo packets.
type Outcome uint8

// The outcomes.
const (
	// Unknown means that the probe has not ended yet.
	Unknown Outcome = iota
	OK
	// Timeout is silence.
	Timeout
	// Refused is a reset, or ICMP "port unreachable".
	Refused
	// Prohibited is ICMP "administratively prohibited".
	Prohibited
	// NoRoute means that this machine or a router has no way there.
	NoRoute
	// HostDown means that nothing on the link owns the address.
	HostDown
	// TLSFailed is a connection whose handshake was answered and failed.
	TLSFailed
	// Stalled is a connection that opened and then went silent.
	Stalled
	// LostThere is only that of a call-back, which was lost on the machine that made it.
	LostThere
)

func (o Outcome) String() string {
	names := [...]string{"unknown", "ok", "timeout", "refused", "prohibited", "no-route", "host-down", "tls-failed", "stalled", "lost-there"}
	if int(o) >= len(names) {
		return names[Unknown]
	}
	return names[o]
}

// Target is a TCP server to probe.
type Target struct {
	// Unit is who runs the server.
	Unit string     `json:"unit"`
	Addr netip.Addr `json:"addr"`
	Port uint16     `json:"port"`
	// OtherPorts are the cluster's other ports there. When Port is silent they
	// tell one port from all ports.
	OtherPorts []uint16 `json:"other-ports,omitempty"`
	// OtherAddrs are the machine's other addresses. When Addr is silent they
	// tell a wrong binding from a firewall.
	OtherAddrs []netip.Addr `json:"other-addrs,omitempty"`
	// TLS, if set, takes the probe through a verified handshake.
	TLS pki.Files `json:"tls,omitzero"`
	// Path, if set, is then asked for over HTTPS, in a full-sized packet.
	Path string `json:"path,omitempty"`
	// Incoming turns it round: nothing is sent, and Unit's own attempts from Addr to Port on this machine are watched.
	Incoming bool `json:"incoming,omitempty"`
}

// AddrPort returns where the server listens.
func (t Target) AddrPort() netip.AddrPort { return netip.AddrPortFrom(t.Addr, t.Port) }

func (t Target) String() string { return t.Unit + " " + t.Addr.String() }

// Observation is what one probe of a Target saw. It holds nothing that varies
// while the network stays the same, so that two can be compared.
type Observation struct {
	Outcome Outcome `json:"outcome"`
	Route   Route   `json:"route,omitzero"`
	// Reporter sent the ICMP error, if there was one.
	Reporter netip.Addr `json:"reporter,omitzero"`
	// HostAnswers is whether another port answered, if only with a refusal.
	HostAnswers bool `json:"host-answers,omitempty"`
	// OtherAddr is another address of the machine at which the port does answer.
	OtherAddr netip.Addr `json:"other-addr,omitzero"`
	// Loss is set if the packets are lost on this machine.
	Loss trace.Loss `json:"loss,omitzero"`
	// PathMTU is the largest packet that got through, when larger ones did not.
	PathMTU int `json:"path-mtu,omitempty"`
	// Error is why the TLS handshake failed.
	Error string `json:"error,omitempty"`
	// Ready is whether the Path was served with status 200.
	Ready bool `json:"ready,omitempty"`
	// Ahead is how far this machine's clock is ahead of the server's, in whole minutes.
	Ahead time.Duration `json:"ahead,omitempty"`
}

// Steady holds a verdict still until several probes in a row disagree with it,
// so that a lost packet changes nothing. The first value is taken at once.
type Steady[T comparable] struct {
	Value   T
	known   bool
	dissent int
}

// Observe takes the next value. Bad news needs more agreement than good.
func (s *Steady[T]) Observe(value T, good bool) {
	needed := 3
	if good {
		needed = 2
	}
	s.dissent++
	if !s.known || value == s.Value || s.dissent >= needed {
		s.Value, s.known, s.dissent = value, true, 0
	}
}

// Known reports whether there is a verdict.
func (s *Steady[T]) Known() bool { return s.known }

// Settled reports whether the last value agreed with the verdict.
func (s *Steady[T]) Settled() bool { return s.known && s.dissent == 0 }
