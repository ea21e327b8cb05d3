package firewall

import (
	"slices"
	"strconv"
	"strings"

	"github.com/google/nftables"
)

// Bypass is what keeps all packets from the nat rules of Services and pods. It is zero if nothing does.
type Bypass struct{ By, Fix string }

// NATBypass returns the first that was found.
func (r *Rules) NATBypass() Bypass { return r.bypass }

func (r savedRule) endsChain() bool {
	return len(r.matches) == 0 && (r.target == "RETURN" || r.target == "ACCEPT")
}

// earlyEnd finds a rule that ends a built-in chain before kube-proxy's.
func earlyEnd(tables []savedTable, program string) Bypass {
	for _, t := range tables {
		for _, chain := range t.chains {
			end := slices.IndexFunc(chain.rules, savedRule.endsChain)
			if t.name != "nat" || chain.policy == "-" || end < 0 {
				continue
			}
			if slices.ContainsFunc(chain.rules[end:], func(r savedRule) bool { return strings.HasPrefix(r.target, "KUBE-") }) {
				return Bypass{By: ruleName(program+" nat "+chain.name, "rule "+strconv.Itoa(end+1)), Fix: "delete it"}
			}
		}
	}
	return Bypass{}
}

// asleep finds the table that holds kube-proxy's rules, if the kernel does not call it.
func asleep(tables []*nftTable) Bypass {
	for _, t := range tables {
		if t.Family == nftables.TableFamilyIPv4 && t.Name == "nat" && t.is(tableDormant) && t.chain("KUBE-SERVICES") != nil {
			return Bypass{By: "table ip nat is dormant", Fix: "nft add table ip nat"}
		}
	}
	return Bypass{}
}
