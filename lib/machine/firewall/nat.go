package firewall

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"leadline/lib/base/family"
)

// NAT is iptables' nat table, in which kube-proxy keeps Services and the CNI keeps hostPorts.
type NAT struct {
	chains map[string][]savedRule
	// reached are the chains that packets get to, both from other machines and from this one.
	reached map[string]bool
}

// NATWatch reads the table when it may have changed. Its zero value is ready.
type NATWatch struct {
	Family family.Family

	nat        *NAT
	generation uint32
	// readAt and cost are of the last reading.
	readAt time.Time
	cost   time.Duration
}

// Current returns the table, or nil if it has changed and is too large to read again so soon.
func (w *NATWatch) Current(ctx context.Context) (*NAT, error) {
	// A watch takes at most this share of a core.
	const oneIn = 50
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	current, err := generation(ctx)
	blind, age := err != nil || defaultBackend() == legacy, time.Since(w.readAt)
	switch {
	case w.nat != nil && current == w.generation && (!blind || age < blindInterval):
		return w.nat, nil
	case age < min(oneIn*w.cost, blindInterval):
		return nil, nil
	}
	began := time.Now()
	text, err := run(ctx, "", string(defaultBackend().of(w.Family))+"-save", "-t", "nat")
	w.nat, w.generation, w.readAt, w.cost = nil, current, time.Now(), time.Since(began)
	if err == nil {
		w.nat, err = ParseNAT(text)
	}
	return w.nat, err
}

// Forget has the next Current read the table.
func (w *NATWatch) Forget() { *w = NATWatch{Family: w.Family} }

// ParseNAT reads the output of `iptables-save -t nat`.
func ParseNAT(text string) (*NAT, error) {
	tables, err := parseSave(text)
	if err != nil {
		return nil, err
	}
	n := &NAT{chains: map[string][]savedRule{}}
	for _, t := range tables {
		for _, chain := range t.chains {
			n.chains[chain.name] = inEffect(chain)
		}
	}
	local := n.reach("OUTPUT", map[string]bool{})
	n.reached = n.reach("PREROUTING", map[string]bool{})
	maps.DeleteFunc(n.reached, func(chain string, _ bool) bool { return !local[chain] })
	return n, nil
}

// inEffect leaves out what no packet gets to, in the chains that their owners would write anew.
func inEffect(chain *savedChain) []savedRule {
	end := slices.IndexFunc(chain.rules, savedRule.endsChain)
	if end < 0 || !strings.HasPrefix(chain.name, "KUBE-") && !strings.HasPrefix(chain.name, hostPortChain) {
		return chain.rules
	}
	return chain.rules[:end]
}

func (n *NAT) reach(chain string, seen map[string]bool) map[string]bool {
	if rules, exists := n.chains[chain]; exists && !seen[chain] {
		seen[chain] = true
		for _, r := range rules {
			n.reach(r.target, seen)
		}
	}
	return seen
}

func (n *NAT) has(chain, targetPrefix string) bool {
	return slices.ContainsFunc(n.chains[chain], func(r savedRule) bool { return strings.HasPrefix(r.target, targetPrefix) })
}

// hostPortChain begins the name of each pod's.
const hostPortChain = "CNI-DN-"

// Forwards reports whether some hostPort leads to a pod's port, also from that pod and its neighbours.
func (n *NAT) Forwards(protocol string, to netip.AddrPort) bool {
	if !n.has("POSTROUTING", "CNI-HOSTPORT-MASQ") || !n.has("CNI-HOSTPORT-MASQ", "MASQUERADE") || !n.has("CNI-HOSTPORT-SETMARK", "MARK") {
		return false
	}
	leads := func(r savedRule) bool {
		return strings.HasSuffix(r.text, "--to-destination "+to.String()) && strings.Contains(r.text, "-p "+protocol)
	}
	turnsBack := func(r savedRule) bool {
		return r.target == "CNI-HOSTPORT-SETMARK" && !strings.Contains(r.text, "-s 127.")
	}
	for chain := range n.reached {
		if strings.HasPrefix(chain, hostPortChain) && slices.ContainsFunc(n.chains[chain], leads) && slices.ContainsFunc(n.chains[chain], turnsBack) {
			return true
		}
	}
	return false
}

// HasServices reports whether kube-proxy keeps its Services in this table.
func (n *NAT) HasServices() bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(n.chains)), func(chain string) bool { return strings.HasPrefix(chain, "KUBE-SVC-") })
}

// BrokenServices returns, sorted, those of kube-proxy's chains that nothing leads to, or that lead nowhere.
func (n *NAT) BrokenServices() (broken []string) {
	// With more endpoints than this, kube-proxy is in no hurry to delete the chains that it has done with.
	const largeCluster = 1000
	if !n.HasServices() {
		return nil
	}
	next := map[string]string{"KUBE-EXT-": "KUBE-", "KUBE-SVC-": "KUBE-SEP-", "KUBE-SVL-": "KUBE-SEP-", "KUBE-SEP-": "DNAT"}
	for chain := range n.chains {
		target, ofService := next[chain[:min(len(chain), len("KUBE-SVC-"))]]
		if ofService && (n.reached[chain] && !n.has(chain, target) || !n.reached[chain] && len(n.chains) < largeCluster) {
			broken = append(broken, chain)
		}
	}
	for chain, target := range map[string]string{
		"PREROUTING": "KUBE-SERVICES", "OUTPUT": "KUBE-SERVICES", "KUBE-SERVICES": "KUBE-NODEPORTS",
		"POSTROUTING": "KUBE-POSTROUTING", "KUBE-POSTROUTING": "MASQUERADE", "KUBE-MARK-MASQ": "MARK",
	} {
		if !n.has(chain, target) {
			broken = append(broken, chain)
		}
	}
	slices.Sort(broken)
	return broken
}
