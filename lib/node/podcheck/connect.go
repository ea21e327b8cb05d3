package podcheck

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/disk"
	"leadline/lib/base/family"
	"leadline/lib/base/loop"
	"leadline/lib/base/reason"
	"leadline/lib/kube"
	"leadline/lib/kube/probes"
	"leadline/lib/machine/diagnose"
	"leadline/lib/machine/podnet"
	"leadline/lib/node/containerd"
)

const cniPortsPass = "the CNI's ports pass; allow pods' own addresses, or add to cni-ports"

// connector is the gate under the operator's own CNI, which can be tried only once kubelet runs its pods.
// It leaves the mark by which the node loses its taint, once a real pod has reached another node and a Service.
type connector struct {
	*Checker
	failingSince time.Time
}

// Connection is whether the operator's own CNI is there, and has connected a pod.
func (c *Checker) Connection() agentapi.Check { return c.connection.Get() }

// Resident returns its addresses for probes.ResidentAnnotation, and whether the Checker keeps that.
func (c *Checker) Resident() (addrs string, known bool) {
	if said := c.resident.Get(); said != nil {
		return *said, true
	}
	return "", false
}

func (c *connector) next(ctx context.Context) time.Duration {
	var addrs []string
	resident := c.probePods(ctx)[probes.Resident]
	if resident != nil {
		addrs = family.Texts(resident.Addrs()...)
	}
	c.resident.Set(new(strings.Join(addrs, " ")))
	cause := c.obstacle(ctx, resident)
	c.connection.Set(c.connection.Get().Keep(cause))
	return loop.Pause(cause == nil && resident != nil)
}

func (c *connector) obstacle(ctx context.Context, resident *containerd.Sandbox) *reason.Reason {
	_, unconfigured := podnet.FileInEffect(c.Paths)
	if unconfigured == nil && disk.Exists(agentapi.ConnectedMark(c.Paths)) {
		return nil // From now on the steps decide.
	}
	trying := func(what string) *reason.Reason {
		return cmp.Or(c.cniFault(), reason.Waiting(diagnose.CodeProbing, "%s", what))
	}
	if unconfigured != nil || resident == nil {
		c.failingSince = time.Time{}
		if causes := slices.Concat(c.standing.Get().Causes, c.start.Get().Causes); unconfigured == nil && len(causes) > 0 && causes[0].Level != reason.LevelNote {
			return causes[0]
		}
		return trying("waiting for the CNI to start a first pod")
	}
	here := &round{Node: c.Node}
	partners := c.firstPartners()
	if len(partners) == 0 && !isMaster(c.self()) {
		return trying("no other node has a pod to reach yet")
	}
	f := here.inEachFamily(ctx, *resident, here.hasAddress, here.isReached, here.reachesAnyOf(partners), here.reachesService)
	if f == nil {
		if err := disk.Write(agentapi.ConnectedMark(c.Paths), nil, disk.Private); err != nil {
			slog.Warn("cannot record that the CNI works", "error", err)
			return reason.Of(err)
		}
		return nil
	}
	// A CNI needs a moment to spread a new node's routes.
	if c.failingSince = cmp.Or(c.failingSince, time.Now()); time.Since(c.failingSince) < 2*grace {
		return trying("trying whether a pod reaches another node and a Service")
	}
	f.role, f.pod, f.code = probes.Resident, *resident, diagnose.CodePodNetwork
	return c.explain(ctx, *f, reason.LevelBlocked)
}

// firstPartners returns a few nodes that have a resident. A master looks only to masters, and so never waits on a worker's fault.
func (c *connector) firstPartners() []*corev1.Node {
	const most = 3
	self := c.self()
	others := slices.DeleteFunc(slices.Clone(c.Nodes()), func(node *corev1.Node) bool {
		return node.Name == self.Name || !kube.Ready(node) || len(probes.Doors(node)) == 0 || isMaster(self) && !isMaster(node)
	})
	doubt := func(node *corev1.Node) int {
		return slices.Index([]corev1.ConditionStatus{corev1.ConditionTrue, "", corev1.ConditionUnknown, corev1.ConditionFalse}, kube.Condition(node, probes.Condition).Status)
	}
	slices.SortStableFunc(others, func(a, b *corev1.Node) int { return cmp.Compare(doubt(a), doubt(b)) })
	return others[:min(len(others), most)]
}

func (r *round) reachesAnyOf(nodes []*corev1.Node) familyStep {
	return func(ctx context.Context, pod containerd.Sandbox, f family.Family) *failure {
		if len(nodes) == 0 || slices.ContainsFunc(nodes, func(node *corev1.Node) bool { return r.Network.Connect(ctx, pod.NetNS, probes.Door(node, f)) == nil }) {
			return nil
		}
		door := probes.Door(nodes[0], f)
		return &failure{step: "no pod reaches " + unitOf(nodes[0]), err: errors.New(cniPortsPass), packets: r.fromPod(pod, "tcp", door.Addr(), door.Port())}
	}
}
