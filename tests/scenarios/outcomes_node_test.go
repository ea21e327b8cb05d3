//go:build scenario

package scenarios

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"leadline/cmd/juju-leadline/model"
	"leadline/tests/lab"
	"leadline/tests/oracle"
)

// nodeFault is a fault of one machine, with what users lose by it and what must come of it.
type nodeFault struct {
	name   string
	breaks oracle.Step
	// says is what the status must name. With nothing, the fault must be repaired.
	says []string
	// keepsContainers is set if the repair must not restart users' containers.
	keepsContainers bool
}

// causeTogether gives the nth fault to the nth worker, each in a subtest.
func (u user) causeTogether(t *testing.T, within time.Duration, faults ...nodeFault) {
	var running sync.WaitGroup
	for n, fault := range faults {
		running.Go(func() {
			t.Run(fault.name, func(t *testing.T) {
				u := u.in(t)
				u.suffer(u.nodeOf(workerUnit(n)), fault, within)
			})
		})
	}
	running.Wait()
}

func (u user) suffer(victim kubeNode, fault nodeFault, within time.Duration) {
	// The trial's pod must be gone first, or it would free an address during the fault.
	u.works(victim, unhurried, fault.breaks, oracle.DeletePod)
	container := u.standingContainer(victim)
	// c.fault would heal the other subtests' faults too.
	u.must(u.lab.Cause(u.t.Context(), fault.name, lab.Target{Machines: []lab.ID{victim.machine}}))
	u.cleanup(func(ctx context.Context) error { return u.lab.HealOnly(ctx, fault.name) })
	// Deferred, so that a wrong outcome does not hide how the node recovers.
	defer func() {
		u.heal(fault.name)
		u.recovered(victim)
	}()

	if len(fault.says) > 0 {
		defer u.fails(victim, fault.breaks)
		u.waitStatus(victim.unit, model.Blocked, within, fault.says...)
		return
	}
	u.works(victim, within, fault.breaks)
	u.waitFor(victim.unit+" active with no operator", within, active(victim.unit))
	if fault.keepsContainers && u.standingContainer(victim) != container {
		u.t.Error("the repair restarted a user's container")
	}
}

func TestLongNodeFaults(t *testing.T) {
	u := withUser(workers(t))
	u.causeTogether(t, promised,
		nodeFault{name: "cni-file-deleted", breaks: oracle.NewPod},
		nodeFault{name: "containerd-hangs", breaks: oracle.NewPod},
		nodeFault{name: "ruleset-flush", breaks: oracle.HostPort, keepsContainers: true},
		nodeFault{name: "nat-flush", breaks: oracle.Service},
	)
	u.causeTogether(t, promised,
		nodeFault{name: "read-only", breaks: oracle.NewPod, says: []string{"/var/lib/kubelet"}},
		nodeFault{name: "disk-pressure", breaks: oracle.NewPod, says: []string{"/var/lib/containerd", "1Gi"}},
		nodeFault{name: "gateway-arp", breaks: oracle.WayOut, says: []string{"wrong ARP entry", lab.SwitchAddress}},
	)
	t.Run("node-deleted", func(t *testing.T) { nodeIsDeleted(u.in(t)) })
	t.Run("resolvers-move", func(t *testing.T) { resolversMove(u.in(t)) })
}

func nodeIsDeleted(u user) {
	victim := u.nodeOf(workerUnit(fleetWorkers - 1))
	before, err := u.tryNode(victim.name)
	u.must(err)
	u.kubectl("delete", "node", victim.name)
	u.waitNode(victim.name, "is back", func(node *corev1.Node) bool { return node.UID != before.UID && node.Spec.PodCIDR != "" })
	// What the charm does not repair, an operator would: kubelet labels its Node only when it starts.
	defer func() {
		if u.t.Failed() {
			u.on(victim.machine, "pebble restart kubelet")
			u.must(u.oracle.ReplacePods(u.t.Context(), victim.name))
		}
		u.recovered(victim)
	}()
	// The old subnet must have gone from the peer first, or the pod would pass at an address that it is about to lose.
	u.eventually("the peer's route to the new subnet", promised, func() error {
		node, err := u.tryNode(victim.name)
		if err != nil {
			return err
		}
		routes, err := u.tryOn(0, "ip route")
		if node.Spec.PodCIDR != before.Spec.PodCIDR && contains(routes, err, before.Spec.PodCIDR) == nil {
			return errors.New(routes)
		}
		return contains(routes, err, node.Spec.PodCIDR)
	})
	u.works(victim, promised, append(oracle.Standing(), oracle.NewPod)...)
}

func resolversMove(u user) {
	const newName = "moved.example"
	on := u.nodeOf(worker0)
	u.serveNames(lab.OtherResolver, newName)
	u.oracle.OutsideName = newName
	u.fails(on, oracle.OutsideName)

	u.fault("resolvers-move")
	defer func() {
		u.heal()
		u.oracle.OutsideName = outsideName
		u.recovered(on)
	}()
	u.works(on, unhurried, oracle.OutsideName, oracle.NewPodNames)
}
