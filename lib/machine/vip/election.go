// Package vip keeps a virtual address on one of several machines.
//
// They agree over ARP alone: whoever hears no answer for the address takes it. That needs
// no port and no quorum, and works exactly where the address itself can.
package vip

import (
	"net/netip"
	"slices"
	"time"

	"leadline/lib/machine/arp"
)

const (
	// Interval is the time from one Step to the next.
	Interval = 500 * time.Millisecond
	// silence frees the address. Each machine waits a turn longer than the one before it, so that they do not take it together.
	silence = 1500 * time.Millisecond
	turn    = 500 * time.Millisecond
	// upkeep is how often the holder renews the address, and looks for another who has it.
	upkeep = 2 * time.Second
	// announcements follow each other after a move, since one may be lost.
	announcements = 5
	// strangerAfter allows for a new machine that has the address before the others hear of it.
	strangerAfter = 5 * time.Second
)

// Wire is the address's network.
type Wire interface {
	Ask(neighbour arp.MAC, addrs ...netip.Addr) (map[netip.Addr][]arp.MAC, error)
	Announce(netip.Addr) error
	// Hold gives the machine the address for a few seconds more.
	Hold(netip.Addr) error
	Release(netip.Addr) error
}

// Candidate is what one machine knows at one Step.
type Candidate struct {
	Address netip.Addr
	// Self is the machine's own address, and Peers those of the other candidates. The lowest goes first.
	Self  netip.Addr
	Peers []netip.Addr
	// Fit is whether it may take the address, and Yield whether it is to give that up.
	Fit, Yield bool
}

// Election is one machine's part. The zero value has heard nothing yet.
type Election struct {
	// Holding is whether the address is here.
	Holding bool
	// Holder is the other machine that answers for it, if one does.
	Holder arp.MAC
	// Stranger is set once that has proved to be no candidate.
	Stranger bool

	heard, renewed, unknownSince time.Time
	unannounced                  int
	// peer is the last Holder that was found to be a candidate.
	peer arp.MAC
	// last is the candidate that has had the address most lately, which may be this one.
	last netip.Addr
}

// Step takes the address, keeps it or gives it up.
func (e *Election) Step(wire Wire, c Candidate, now time.Time) error {
	if e.Holding {
		return e.keep(wire, c, now)
	}
	answers, err := wire.Ask(e.Holder, c.Address)
	if err != nil {
		e.heard = now // Deafness is not silence.
		return err
	}
	if holders := answers[c.Address]; len(holders) > 0 {
		e.Holder, e.heard = holders[0], now
		return e.identify(wire, c, now)
	}
	// Silence counts from the first question that all could hear.
	if e.Holder != "" || e.heard.IsZero() {
		e.Holder, e.heard = "", now
	}
	if now.Sub(e.heard) < silence+time.Duration(e.ahead(c))*turn {
		return nil
	}
	e.Stranger, e.unknownSince = false, time.Time{}
	if !c.Fit || c.Yield {
		e.heard = now.Add(-silence) // Machines that become fit together still take turns.
		return nil
	}
	e.Holding, e.unannounced, e.renewed = true, announcements, time.Time{}
	return e.keep(wire, c, now)
}

// ahead counts the candidates whose turn comes first. The one that has just lost the address goes last.
func (e *Election) ahead(c Candidate) (count int) {
	for _, peer := range c.Peers {
		if peer != e.last && (peer.Less(c.Self) || e.last == c.Self) {
			count++
		}
	}
	return count
}

func (e *Election) identify(wire Wire, c Candidate, now time.Time) error {
	if e.Holder != e.peer {
		peer, err := peerAt(wire, c, e.Holder)
		if err != nil {
			return err
		}
		if !peer.IsValid() {
			if e.unknownSince.IsZero() {
				e.unknownSince = now
			}
			e.Stranger = now.Sub(e.unknownSince) >= strangerAfter
			return nil
		}
		e.last = peer
	}
	e.peer, e.Stranger, e.unknownSince = e.Holder, false, time.Time{}
	return nil
}

// peerAt returns the candidate that has a hardware address, or the zero value.
func peerAt(wire Wire, c Candidate, mac arp.MAC) (netip.Addr, error) {
	answers, err := wire.Ask(mac, c.Peers...)
	for _, peer := range c.Peers {
		if slices.Contains(answers[peer], mac) {
			return peer, nil
		}
	}
	return netip.Addr{}, err
}

func (e *Election) keep(wire Wire, c Candidate, now time.Time) error {
	if c.Yield {
		return e.release(wire, c, now)
	}
	if now.Sub(e.renewed) >= upkeep {
		e.renewed = now
		answers, err := wire.Ask("", c.Address)
		if err != nil {
			return err
		}
		for _, rival := range answers[c.Address] {
			// A stranger keeps it, and of two candidates the first.
			if peer, err := peerAt(wire, c, rival); err == nil && peer.Less(c.Self) {
				e.Holder = rival
				return e.release(wire, c, now)
			}
			e.unannounced = 2 * announcements // These outlast the other's next look.
		}
		if err := wire.Hold(c.Address); err != nil {
			return err
		}
	}
	if e.unannounced == 0 {
		return nil
	}
	e.unannounced--
	return wire.Announce(c.Address)
}

func (e *Election) release(wire Wire, c Candidate, now time.Time) error {
	e.Holding, e.heard, e.peer, e.last = false, now, "", c.Self
	return wire.Release(c.Address)
}
