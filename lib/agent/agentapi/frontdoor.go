package agentapi

import (
	"net/netip"

	"leadline/lib/base/options"
	"leadline/lib/base/reason"
)

// AddressPlan is what a master's agent needs to keep the API's virtual address. It is zero if there is none.
type AddressPlan struct {
	Address netip.Addr `json:"address"`
	// Self is this master's own address, and Peers are those of the others.
	Self  netip.Addr   `json:"self"`
	Peers []netip.Addr `json:"peers,omitempty"`
	// CA is the file by which the API servers are verified.
	CA string `json:"ca"`
	// Resting is set on a master that leaves the address to any other that is ready.
	Resting bool `json:"resting,omitempty"`
}

// AddressReport is whether some master has the virtual address, and whether this one does.
type AddressReport struct {
	Check
	Holding bool `json:"holding,omitempty"`
}

// PoolPlan is what the leading master's agent needs to watch over LoadBalancer Services. On any other unit it is zero.
type PoolPlan struct {
	Node string `json:"node"`
	// Pool is what the option says, which may be nothing.
	Pool options.Pool `json:"pool,omitempty"`
	// Cloud is set if a cloud controller gives Services their addresses.
	Cloud bool `json:"cloud,omitempty"`
}

// PoolReport is whether no machine has an address of the pool, and whether the Services get theirs and answer on them.
type PoolReport struct {
	Vacant   Check `json:"vacant,omitzero"`
	Services Check `json:"services,omitzero"`
}

// Forwarders are the name servers that one option gives CoreDNS for one zone, which is empty for all other names.
type Forwarders struct {
	Option string `json:"option"`
	options.Zone
}

// Archive is a file of the operator's images. Its Stamp changes with its content.
type Archive struct {
	File  string `json:"file"`
	Stamp string `json:"stamp"`
}

// Keep returns the check with a cause or none, unless it says that already. Each change wakes the charm, so a cause keeps its first evidence.
func (c Check) Keep(cause *reason.Reason) Check {
	if cause != nil && len(c.Causes) > 0 && c.Causes[0].Line() == cause.Line() && c.Causes[0].Level == cause.Level {
		return c
	}
	return Found(cause)
}
