package wiring

import (
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"time"

	"leadline/lib/base/family"
	"leadline/lib/base/repair"
	"leadline/lib/machine/podnet"
	"leadline/lib/node/containerd"
)

// leakedAfter outlasts the moment in which a new pod has its address and containerd does not list it yet.
// Should a slow one lose its address all the same, reserveAddresses gives it back.
const leakedAfter = 15 * time.Second

// freeAddresses releases those that belong to no pod, as a crash of containerd leaves them.
func (k *Keeper) freeAddresses(sandboxes []containerd.Sandbox) {
	taken, err := k.Network.Addresses(k.Paths)
	if err != nil {
		slog.Warn("cannot list the pods' addresses", "error", err)
		return
	}
	exists, inUse := map[string]bool{podnet.SandboxID: true}, map[netip.Addr]bool{}
	for _, s := range sandboxes {
		exists[s.ID], inUse[s.Addr], inUse[s.Addr6] = true, true, true
	}
	var ownerless []netip.Addr
	for addr, id := range taken {
		if !exists[id] && !inUse[addr] {
			ownerless = append(ownerless, addr)
		}
	}
	k.leaked.update(ownerless)
	freed := 0
	for _, addr := range ownerless {
		if k.leaked.lasted(addr) >= leakedAfter && k.Network.Release(k.Paths, addr) == nil {
			delete(k.leaked, addr)
			freed++
		}
	}
	// Multus 4.3's daemon leaves the address of every pod that goes. To call that a repair would block the node.
	if freed > 0 && podnet.ForeignFile(k.Paths, k.Network) == "" {
		repair.Log{Paths: k.Paths}.Record(repair.Lease, "the pods' address range", "addresses that no pod had were freed: %d", freed)
	}
}

// reserveAddresses keeps those of running pods from being given out again.
func (k *Keeper) reserveAddresses(subnets podnet.Subnets, sandboxes []containerd.Sandbox) {
	taken, err := k.Network.Addresses(k.Paths)
	if err != nil {
		return // freeAddresses has logged it.
	}
	pods := map[netip.Addr]podnet.Pod{}
	for _, s := range sandboxes {
		for _, addr := range s.Addrs() {
			if subnets[family.Of(addr)].Contains(addr) && k.stays(s) {
				pods[addr] = s.Pod
			}
		}
	}
	maps.DeleteFunc(pods, func(addr netip.Addr, _ podnet.Pod) bool {
		return slices.ContainsFunc(sandboxes, func(s containerd.Sandbox) bool { return s.ID == taken[addr] })
	})
	// Another configuration may keep its addresses elsewhere.
	if !k.oursInEffect() {
		clear(pods)
	}
	k.unreserved.update(slices.Collect(maps.Keys(pods)))
	reserved := 0
	for addr, pod := range pods {
		if k.unreserved.lasted(addr) >= settle && k.Network.Reserve(k.Paths, addr, pod.ID) == nil {
			reserved++
		}
	}
	if reserved > 0 {
		repair.Log{Paths: k.Paths}.Record(repair.Lease, "the record of pods' addresses", "addresses of running pods were reserved again: %d", reserved)
	}
}
