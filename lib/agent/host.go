package agent

import (
	"context"
	"net/netip"
	"slices"
	"sync"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/layout"
	"leadline/lib/base/loop"
	"leadline/lib/base/reason"
	"leadline/lib/machine/firewall"
	"leadline/lib/machine/host"
	"leadline/lib/machine/podnet"
)

// hostWatch repairs what the charm owns on the machine, and reports on the rest.
type hostWatch struct {
	paths   layout.Paths
	machine host.Machine
	// nodes returns the addresses of the cluster's other nodes.
	nodes  func() []netip.Addr
	faults loop.Guarded[[]*reason.Reason]

	mu       sync.Mutex
	plan     agentapi.HostPlan
	podRange netip.Prefix
	ports    *host.PortWatch
	keeper   *firewall.Keeper
}

func newHostWatch(paths layout.Paths, nodes func() []netip.Addr) *hostWatch {
	machine := host.Machine{Root: paths.Root}
	return &hostWatch{paths: paths, machine: machine, nodes: nodes, ports: host.NewPortWatch(machine, paths.Shared()), keeper: firewall.NewKeeper()}
}

func (h *hostWatch) assign(ctx context.Context, d agentapi.HostPlan, podRange netip.Prefix) {
	h.mu.Lock()
	h.plan, h.podRange = d, podRange
	h.mu.Unlock()
	h.check(ctx)
}

func (h *hostWatch) check(ctx context.Context) {
	h.mu.Lock()
	defer h.mu.Unlock()
	d := h.plan
	if len(d.Ports) == 0 {
		return // No duty yet.
	}
	errs := []error{h.ports.Check(d.Ports), h.machine.CheckForeign(h.paths.Shared(), d.Rivals...)}
	if d.Kubernetes != "" {
		errs = append(errs, h.machine.CheckKernel(ctx, d.Kubernetes))
	}
	for _, r := range d.Ranges {
		errs = append(errs, h.machine.CheckOverlap(r.Option, r.Prefix, podnet.Device, podnet.Bridge, "kube-ipvs0"))
	}
	if d.VXLANPort != 0 {
		errs = append(errs, h.machine.CheckVXLANPort(d.VXLANPort, podnet.Device))
	}
	for _, path := range d.Disks {
		errs = append(errs, h.machine.CheckDisk(path))
	}
	errs = append(errs, h.machine.EnsureSysctls(d.Sysctls), h.keeper.Ensure(ctx, h.rules(d.OpenFirewall)))

	var faults []*reason.Reason
	for _, err := range errs {
		if err != nil {
			faults = append(faults, reason.Of(err))
		}
	}
	h.faults.Set(faults)
}

// rules returns the charm's own firewall rules, with or without the openings.
func (h *hostWatch) rules(open bool) firewall.Own {
	const tcpHeaders = 40
	own := firewall.Own{Name: string(h.paths.Role), PodRange: h.podRange}
	if h.plan.MTU > 0 {
		own.ClampMSS, own.ClampPorts = h.plan.MTU-tcpHeaders, h.plan.ClampPorts
	}
	if !open {
		return own
	}
	var members []netip.Prefix
	for _, addr := range slices.Compact(slices.SortedFunc(slices.Values(slices.Concat(h.plan.Members, h.nodes())), netip.Addr.Compare)) {
		if addr.IsValid() {
			members = append(members, netip.PrefixFrom(addr, addr.BitLen()))
		}
	}
	for _, port := range h.plan.Inbound {
		own.Open = append(own.Open, firewall.Opening{Protocol: port.Protocol, Port: port.Number, From: members})
	}
	if h.podRange.IsValid() {
		for _, device := range []string{podnet.Device, podnet.Bridge} {
			own.Open = append(own.Open, firewall.Opening{From: []netip.Prefix{h.podRange}, Interface: device})
		}
	}
	return own
}

func (h *hostWatch) openings(context.Context) []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	own := h.rules(true)
	return firewall.Own{Name: own.Name, Open: own.Open}.Describe()
}
