package wiring

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"leadline/lib/base/family"
	"leadline/lib/base/reason"
	"leadline/lib/base/repair"
	"leadline/lib/machine/diagnose"
	"leadline/lib/machine/podnet"
	"leadline/lib/node/containerd"
)

const (
	// lostAfter is how long a pod may stay cut off before the status says so.
	lostAfter = 15 * time.Second
	// mendEvery spares a pod whose repair does not last: each one drops its packets for a moment.
	mendEvery = 15 * time.Second
)

// damage is what is wrong with one pod.
type damage struct {
	containerd.Sandbox
	fault string
	// needsAddress is set if only a new sandbox can help, and extended if the CNI would tear down what others have built.
	needsAddress, extended bool
}

func (k *Keeper) keepPods(ctx context.Context, subnets podnet.Subnets, sandboxes []containerd.Sandbox, nat natTables) (lost []*reason.Reason) {
	var damaged []damage
	var ids []string
	for _, s := range sandboxes {
		if d := k.examine(s, subnets, sandboxes, nat); d.fault != "" {
			damaged, ids = append(damaged, d), append(ids, s.ID)
		}
	}
	k.cutOff.update(ids)
	if k.mendedAt == nil {
		k.mendedAt = map[string]time.Time{}
	}
	maps.DeleteFunc(k.mendedAt, func(_ string, at time.Time) bool { return time.Since(at) > mendEvery })
	var mended []damage
	for _, d := range damaged {
		if k.cutOff.lasted(d.ID) < settle || time.Since(k.mendedAt[d.ID]) < mendEvery {
			continue
		}
		switch err := k.mend(ctx, d); {
		case err == nil:
			mended = append(mended, d)
			delete(k.cutOff, d.ID)
			k.mendedAt[d.ID] = time.Now()
		case k.cutOff.lasted(d.ID) >= lostAfter && len(lost) == 0:
			lost = append(lost, reason.Blocked(diagnose.CodePodCutOff, "pod %s is cut off (%s)", d.Pod, d.fault).
				WithFix("delete it").WithDetail("It cannot be wired again: %v", err))
		}
	}
	if len(mended) > 0 {
		k.forgetTables()
		pod, fault, others := mended[0].Pod, mended[0].fault, ""
		if len(mended) > 1 {
			others = fmt.Sprintf(", and so were %d more", len(mended)-1)
		}
		repair.Log{Paths: k.Paths}.Record(repair.Pod, "the wiring of pod "+pod.String(), "pod %s was wired again, since %s%s", pod, fault, others)
	}
	return lost
}

func (k *Keeper) examine(s containerd.Sandbox, subnets podnet.Subnets, all []containerd.Sandbox, nat natTables) damage {
	d := damage{Sandbox: s}
	if !s.Addr.Is4() || !k.stays(s) {
		return d
	}
	if subnet := subnets[family.IPv4]; !subnet.Contains(s.Addr) {
		// Under another's configuration, that decides which addresses pods have.
		if k.oursInEffect() {
			d.fault, d.needsAddress = fmt.Sprintf("%s lay outside the node's %s", s.Addr, subnet), true
		}
		return d
	}
	link, err := k.Network.InspectPod(s.Pod)
	if err != nil {
		slog.Debug("cannot inspect a pod", "pod", s.Pod, "error", err)
		return d
	}
	d.extended = link.Extended || s.Isolated
	switch {
	case slices.ContainsFunc(all, func(other containerd.Sandbox) bool { return other.Addr == s.Addr && other.Created.Before(s.Created) }):
		d.fault, d.needsAddress = "an older pod had its address", true
	case link.Outside != "":
		d.fault = link.Outside
	case link.Inside != "" && !d.extended && !ownsItsNetwork(k.Spec(s.Namespace, s.Name)):
		d.fault = link.Inside
	case slices.ContainsFunc(s.HostPorts, func(p podnet.HostPort) bool { return !nat.forward(p, s.Pod) }) && k.oursInEffect():
		d.fault = "its hostPort's rules were gone"
	}
	return d
}

// forward reports whether a hostPort leads to its pod in each family that it is for, as far as that is known.
func (n natTables) forward(port podnet.HostPort, pod podnet.Pod) bool {
	only, unbound := netip.ParseAddr(port.HostIP)
	return !slices.ContainsFunc(pod.Addrs(), func(addr netip.Addr) bool {
		f := family.Of(addr)
		return n[f] != nil && (unbound != nil || family.Of(only) == f) && !n[f].Forwards(port.Protocol, netip.AddrPortFrom(addr, port.PodPort))
	})
}

// stays reports whether a sandbox's pod is meant to go on running.
func (k *Keeper) stays(s containerd.Sandbox) bool {
	pod := k.Spec(s.Namespace, s.Name)
	return pod != nil && string(pod.UID) == s.UID && pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
}

func (k *Keeper) oursInEffect() bool {
	file, _ := podnet.FileInEffect(k.Paths)
	return file == k.Network.ConfigFile(k.Paths)
}

// ownsItsNetwork reports whether a pod may change its own devices and routes, as a VPN's does.
func ownsItsNetwork(pod *corev1.Pod) bool {
	return pod == nil || slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool {
		rights := c.SecurityContext
		return rights != nil && (rights.Privileged != nil && *rights.Privileged || rights.Capabilities != nil &&
			slices.ContainsFunc(rights.Capabilities.Add, func(name corev1.Capability) bool { return name == "NET_ADMIN" || name == "ALL" }))
	})
}

func (k *Keeper) mend(ctx context.Context, d damage) error {
	switch spec := k.Spec(d.Namespace, d.Name); {
	case d.needsAddress && (spec == nil || spec.Spec.RestartPolicy == corev1.RestartPolicyNever):
		return errors.New("it needs a new address, and its containers would not be started again")
	case d.needsAddress:
		return k.Runtime.Replace(ctx, d.ID)
	case d.extended:
		return errors.New("it has devices that the CNI did not make")
	}
	return k.Network.Rewire(ctx, k.Paths, d.Pod)
}
