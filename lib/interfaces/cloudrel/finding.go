package cloudrel

import (
	"net/netip"
	"slices"
	"strings"
	"unicode"

	"leadline/lib/base/reason"
	"leadline/lib/machine/diagnose"
)

// Finding is traffic that the cloud's firewall drops.
type Finding struct {
	Ports Ports `json:"ports"`
	// From and To are the two ends. An empty one stands for every member at that
	// end, so that a finding stays the same while units are added.
	From  []netip.Addr  `json:"from,omitempty"`
	To    []netip.Addr  `json:"to,omitempty"`
	Cause reason.Reason `json:"cause"`
}

// silence reports whether a cause is packets that vanish, as a cloud's firewall makes them.
func silence(cause *reason.Reason) bool {
	return cause != nil && slices.Contains([]reason.Code{
		diagnose.CodeNoTraffic, diagnose.CodePortFiltered, diagnose.CodePeerDown, diagnose.CodeOverlayFiltered, diagnose.CodeKubeletPort,
	}, cause.Code)
}

// Explain returns the cause of the finding that accounts for a member's failed
// probe, which is one on the same port between the same machines. With none it
// returns the probe's own cause.
func (o Offer) Explain(request Request, probe *reason.Reason) *reason.Reason {
	if !silence(probe) {
		return probe
	}
	words := strings.FieldsFunc(probe.Summary+" "+probe.Detail, func(r rune) bool {
		return r != '.' && r != '/' && !unicode.IsLetter(r) && !unicode.IsDigit(r)
	})
	own := request.Addresses()
	var peers []netip.Addr
	for _, word := range words {
		if addr, err := netip.ParseAddr(word); err == nil && !slices.Contains(own, addr) {
			peers = append(peers, addr)
		}
	}
	for _, f := range o.Findings {
		between := meets(f.From, own) && meets(f.To, peers) || meets(f.From, peers) && meets(f.To, own)
		if between && slices.Contains(words, f.Ports.word()) {
			return f.Cause.WithDetail("%s (%s)", probe.Summary, probe.Detail)
		}
	}
	return probe
}

func meets(end, addrs []netip.Addr) bool {
	return len(end) == 0 || slices.ContainsFunc(addrs, func(addr netip.Addr) bool { return slices.Contains(end, addr) })
}
