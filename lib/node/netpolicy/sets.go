package netpolicy

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"leadline/lib/machine/firewall"

	"github.com/cloudnativelabs/kube-router/v2/pkg/utils"
	"go4.org/netipx"
)

// sets takes the place of kube-router's handler, which runs the ipset program.
// In each sync the controller calls RefreshSet for every set, Restore, and once
// iptables has taken the rules, Save and Sets. It calls no other method.
type sets struct {
	utils.IPSetHandler
	synced func()
	wanted map[string][][]string
	held   map[string][]netip.Prefix
}

func newSets(synced func()) *sets { return &sets{synced: synced, wanted: map[string][][]string{}} }

func (s *sets) RefreshSet(name string, entries [][]string, _ string) { s.wanted[name] = entries }

func (s *sets) Restore() error {
	wanted, before := s.wanted, s.held
	s.wanted, s.held = map[string][][]string{}, map[string][]netip.Prefix{}
	for name, entries := range wanted {
		prefixes, err := flatten(entries)
		if old, exists := before[name]; err == nil && (!exists || !slices.Equal(old, prefixes)) {
			err = firewall.ReplaceSet(name, prefixes)
		}
		if err != nil {
			return err
		}
		s.held[name] = prefixes
	}
	return nil
}

func (s *sets) Save() error {
	s.synced()
	// A set that is left over matches nothing, and the next sync tries again.
	_ = firewall.PruneSets(func(name string) bool { _, held := s.held[name]; return held })
	return nil
}

func (*sets) Sets() map[string]*utils.Set { return nil }

// flatten turns ipset's entries into plain prefixes. As in the kernel, the
// longest entry that holds an address decides, and one with nomatch excludes it.
func flatten(entries [][]string) ([]netip.Prefix, error) {
	type entry struct {
		netip.Prefix
		excludes bool
	}
	parsed := make([]entry, len(entries))
	for i, words := range entries {
		text := words[0]
		if !strings.Contains(text, "/") {
			text += "/32"
		}
		prefix, err := netip.ParsePrefix(text)
		if err != nil {
			return nil, fmt.Errorf("cannot read a policy's address: %w", err)
		}
		parsed[i] = entry{prefix.Masked(), slices.Contains(words, utils.OptionNoMatch)}
	}
	// A block never excepts all of itself, so of two equal entries the one that allows is another block's, and counts.
	slices.SortStableFunc(parsed, func(a, b entry) int {
		if a.Bits() == b.Bits() && a.excludes != b.excludes {
			return map[bool]int{true: -1, false: 1}[a.excludes]
		}
		return cmp.Compare(a.Bits(), b.Bits())
	})
	var builder netipx.IPSetBuilder
	for _, e := range parsed {
		if e.excludes {
			builder.RemovePrefix(e.Prefix)
		} else {
			builder.AddPrefix(e.Prefix)
		}
	}
	set, err := builder.IPSet()
	if err != nil {
		return nil, err
	}
	if set.ContainsPrefix(netip.MustParsePrefix("0.0.0.0/0")) {
		return []netip.Prefix{netip.MustParsePrefix("0.0.0.0/1"), netip.MustParsePrefix("128.0.0.0/1")}, nil
	}
	return set.Prefixes(), nil
}
