package netpolicy

import (
	"slices"
	"strings"

	"github.com/cloudnativelabs/kube-router/v2/pkg/utils"
	corev1 "k8s.io/api/core/v1"
)

// The trial pod's addresses, which no packet has.
const trialAddr, trialAddr6 = "127.255.255.254", "100::fffe"

// trialPod returns a pod that is not there. Its rules show whether the kernel can enforce a policy before the node has taken a real one.
func trialPod(at place) entry {
	return entry{Namespace: "leadline.local", Name: "trial", Node: at.node, HostIP: at.host, IP: trialAddr, IP6: trialAddr6}
}

// trialRules tells a sync that has reached the kernel from one that has not, since each gives the pods' chains new names.
type trialRules struct {
	tables map[corev1.IPFamily]utils.IPTablesHandler
	last   []string
}

// renewed reports whether the trial pod has, in each family, another chain than at the last call.
func (t *trialRules) renewed() bool {
	before := t.last
	t.last = nil
	for _, table := range t.tables {
		rules, _ := table.List("filter", "KUBE-ROUTER-FORWARD") // With no chain there are no rules.
		if at := slices.IndexFunc(rules, func(rule string) bool { return strings.Contains(rule, trialAddr) || strings.Contains(rule, trialAddr6) }); at >= 0 {
			t.last = append(t.last, rules[at])
		}
	}
	return len(t.last) == len(t.tables) && !slices.ContainsFunc(t.last, func(rule string) bool { return slices.Contains(before, rule) })
}
