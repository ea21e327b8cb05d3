package firewall

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// nftSet is a set or a map. Its members are ranges, and do not overlap.
type nftSet struct {
	members []member
	// perField is set when each field of a concatenated key has a range of its own.
	perField bool
	// otherwise is the catch-all element "*".
	otherwise *member
}

type member struct{ first, last, value []byte }

// newSet reads the kernel's elements. It lists a plain interval as two: the
// first key, and the key after the last one.
func newSet(elements []nftables.SetElement, intervals bool) nftSet {
	elements = slices.Clone(elements)
	slices.SortFunc(elements, func(a, b nftables.SetElement) int {
		// An interval ends before the next one begins at the same key.
		return cmp.Or(bytes.Compare(a.Key, b.Key), cmp.Compare(truthOf(b.IntervalEnd), truthOf(a.IntervalEnd)))
	})
	set := nftSet{perField: !intervals}
	for i, e := range elements {
		m := member{first: e.Key, last: e.Key, value: e.Val}
		switch {
		case e.IntervalEnd:
			continue
		case len(e.Key) == 0:
			set.otherwise = &m
			continue
		case len(e.KeyEnd) == len(e.Key):
			m.last, set.perField = e.KeyEnd, true
		case intervals && i+1 < len(elements):
			m.last = preceding(elements[i+1].Key)
		case intervals:
			m.last = anything(len(e.Key)).hi
		}
		set.members = append(set.members, m)
	}
	return set
}

func preceding(key []byte) []byte {
	key = slices.Clone(key)
	for i := len(key) - 1; i >= 0; i-- {
		if key[i]--; key[i] != 0xff {
			break
		}
	}
	return key
}

// find says whether key is in the set. The member is returned when that is certain.
func (s nftSet) find(key span) (truth, *member) {
	found := no
	for i, m := range s.members {
		step := len(m.first)
		if s.perField {
			step = wordBytes
		}
		holds := yes
		for at := 0; at < len(m.first) && holds != no; at += step {
			end := min(at+step, len(m.first))
			holds = min(holds, key.slice(at, end).within(m.first[at:end], m.last[at:end]))
		}
		if holds == yes {
			return yes, &s.members[i]
		}
		found = max(found, holds)
	}
	if found == no && s.otherwise != nil {
		return yes, s.otherwise
	}
	return found, nil
}

func (r *nftRun) lookup(e *expr.Lookup) action {
	found, m := maybe, (*member)(nil)
	if set, readable := r.sets[e.SetName]; readable {
		var size int
		if len(set.members) > 0 {
			size = len(set.members[0].first)
		}
		found, m = set.find(r.load(e.SourceRegister, size))
	}
	r.test(found.negatedIf(e.Invert))
	switch {
	case !e.IsDestRegSet || found == no:
	case e.DestRegister == unix.NFT_REG_VERDICT && m == nil:
		return action{kind: opaque}
	case e.DestRegister == unix.NFT_REG_VERDICT:
		return decodeVerdict(m.value)
	case m != nil:
		r.store(e.DestRegister, exactly(m.value...))
	}
	return action{}
}

// decodeVerdict reads a verdict map's value, which the library leaves as netlink attributes.
func decodeVerdict(value []byte) action {
	attributes, err := netlink.NewAttributeDecoder(value)
	if err != nil {
		return action{kind: opaque}
	}
	attributes.ByteOrder = binary.BigEndian
	kind, chain := expr.VerdictQueue, ""
	for attributes.Next() {
		switch attributes.Type() {
		case unix.NFTA_VERDICT_CODE:
			kind = expr.VerdictKind(attributes.Int32())
		case unix.NFTA_VERDICT_CHAIN:
			chain = attributes.String()
		}
	}
	if attributes.Err() != nil {
		return action{kind: opaque}
	}
	return verdictAction(kind, chain)
}
