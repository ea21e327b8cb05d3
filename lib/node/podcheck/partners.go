package podcheck

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"leadline/lib/base/family"
	"leadline/lib/kube"
	"leadline/lib/kube/probes"
	"leadline/lib/machine/podnet"
)

// UnreachedAnnotation lists, with commas, the nodes whose resident a Node cannot reach. Only those can find out why.
const UnreachedAnnotation = kube.Prefix + "unreached"

// partnersPerRound keeps each node's work the same in a cluster of any size.
const partnersPerRound = 2

// partners are the other nodes, whose residents this one calls in turn.
type partners struct {
	round int
	// failing are called in every round until they answer.
	failing map[string]time.Time
}

// calls is what the machine itself found in one round. Its pods need try only those that answered.
type calls struct {
	answered, silent []*corev1.Node
	// err is why the first of them was silent, in its family.
	err    error
	family family.Family
}

func (p *partners) call(ctx context.Context, n Node) (found calls) {
	chosen := p.choose(n)
	errs, carried, families := make([]error, len(chosen)), make([]bool, len(chosen)), make([]family.Family, len(chosen))
	var all sync.WaitGroup
	for i, node := range chosen {
		all.Go(func() {
			for _, door := range probes.Doors(node) {
				if errs[i] == nil {
					errs[i], families[i] = n.Network.Connect(ctx, podnet.Machine, door), family.Of(door.Addr())
				}
			}
			// What fails in the overlay is for the overlay's check to name.
			carried[i] = errs[i] == nil || n.Echoes(ctx, node.Name)
		})
	}
	all.Wait()
	failing := map[string]time.Time{}
	for i, node := range chosen {
		if errs[i] == nil {
			found.answered = append(found.answered, node)
		} else if carried[i] {
			if found.err == nil {
				found.err, found.family = errs[i], families[i]
			}
			found.silent, failing[node.Name] = append(found.silent, node), cmp.Or(p.failing[node.Name], time.Now())
		}
	}
	p.failing = failing
	return found
}

func (p *partners) choose(n Node) (chosen []*corev1.Node) {
	var serving []*corev1.Node
	offset := 0
	for _, node := range n.Nodes() {
		_, failing := p.failing[node.Name]
		switch {
		case node.Name == n.Node:
			offset = len(serving) // From its own place, so that not all nodes choose the same.
		case !kube.Ready(node) || len(probes.Doors(node)) == 0:
		case failing && len(chosen) < partnersPerRound && kube.Condition(node, probes.Condition).Status != corev1.ConditionUnknown:
			chosen = append(chosen, node)
		case kube.Condition(node, probes.Condition).Status == corev1.ConditionTrue:
			serving = append(serving, node)
		}
	}
	for i := range min(partnersPerRound, len(serving)) {
		chosen = append(chosen, serving[(offset+p.round*partnersPerRound+i)%len(serving)])
	}
	p.round++
	return chosen
}

func (p *partners) forget()    { p.failing = nil }
func (p *partners) calm() bool { return len(p.failing) == 0 }

func (p *partners) unreached() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(p.failing)), func(name string) bool { return time.Since(p.failing[name]) < grace })
}

// complainer returns a node that cannot reach this one's resident, or nil.
func (n Node) complainer() *corev1.Node {
	for _, node := range n.Nodes() {
		if names := node.Annotations[UnreachedAnnotation]; names != "" && kube.Ready(node) && slices.Contains(strings.Split(names, ","), n.Node) {
			return node
		}
	}
	return nil
}

// unitOf names a Node as `juju status` does.
func unitOf(node *corev1.Node) string {
	return cmp.Or(node.Annotations[kube.UnitAnnotation], node.Name)
}
