package mesh

import (
	"cmp"
	"maps"
	"slices"
)

// The most partners of each kind in one round.
const (
	mastersPerRound = 3
	groupsPerRound  = 4
	othersPerRound  = 2
)

// Choose returns a node's partners for one round, from nodes sorted by name:
// some masters, one node from each of some groups of a zone and a subnet, and
// some of the rest. Each choice moves on with the round, so every pair has its turn.
func Choose(self string, nodes []Peer, round int) []Peer {
	var masters, workers []Peer
	groups := map[string][]Peer{}
	// Starting from its own place keeps all nodes from choosing the same partners.
	offset := max(slices.IndexFunc(nodes, func(n Peer) bool { return n.Name == self }), 0)
	for _, node := range nodes {
		if node.Name == self || !node.partnerable() {
			continue
		}
		if node.Master {
			masters = append(masters, node)
		} else {
			workers = append(workers, node)
		}
		// Others' masks are unknown. A /24 seldom spans two subnets.
		subnet, _ := node.Lease.Addr.Prefix(24)
		key := node.Zone + " " + subnet.String()
		groups[key] = append(groups[key], node)
	}

	chosen := slices.Concat(window(masters, mastersPerRound, offset, round), window(workers, othersPerRound, offset, round))
	for _, key := range window(slices.Sorted(maps.Keys(groups)), groupsPerRound, offset, round) {
		chosen = append(chosen, window(groups[key], 1, offset, round)...)
	}
	slices.SortFunc(chosen, byName)
	return slices.CompactFunc(chosen, func(a, b Peer) bool { return a.Name == b.Name })
}

// window returns up to size items, moving through all of them as the rounds go by.
func window[T any](items []T, size, offset, round int) []T {
	picked := make([]T, min(size, len(items)))
	for i := range picked {
		picked[i] = items[(offset+round*size+i)%len(items)]
	}
	return picked
}

func byName(a, b Peer) int { return cmp.Compare(a.Name, b.Name) }
