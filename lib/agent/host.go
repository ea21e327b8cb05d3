package agent

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"time"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/family"
	"leadline/lib/base/layout"
	"leadline/lib/base/loop"
	"leadline/lib/base/reason"
	"leadline/lib/base/repair"
	"leadline/lib/machine/firewall"
	"leadline/lib/machine/host"
)

// hostCheck repairs what the charm owns on the machine, and reports on the rest.
type hostCheck struct {
	paths   layout.Paths
	machine host.Machine
	cluster *Cluster
	faults  loop.Guarded[[]*reason.Reason]

	mu        sync.Mutex
	plan      agentapi.HostPlan
	node      agentapi.NodePlan
	ports     *host.PortWatch
	sysctls   *host.SysctlKeeper
	keeper    *firewall.Keeper
	container *host.Container
	slowSince time.Time
}

func newHostCheck(paths layout.Paths, cluster *Cluster) *hostCheck {
	machine, log := host.Machine{Root: paths.Root}, repair.Log{Paths: paths}
	return &hostCheck{
		paths: paths, machine: machine, cluster: cluster, ports: host.NewPortWatch(machine, paths.Shared()),
		container: &host.Container{Machine: machine, Folder: paths.Runtime("sysctl")},
		sysctls: &host.SysctlKeeper{Machine: machine, Repaired: func(key, found, value string) {
			log.Record(repair.Sysctl, key, "%s was %s, and was set back to %s", key, found, value)
		}},
		keeper: &firewall.Keeper{Repaired: func(chain string) {
			log.Record(repair.Rules, "firewall chain "+chain, "firewall chain %s had been changed or removed, and was put back", chain)
		}},
	}
}

// Adopt checks at once, so that the hook gets the verdict on its own plan.
func (h *hostCheck) Adopt(ctx context.Context, old, plan agentapi.Plan) {
	if reflect.DeepEqual(old.Host, plan.Host) && reflect.DeepEqual(old.Node, plan.Node) {
		return
	}
	h.mu.Lock()
	h.plan, h.node = plan.Host, plan.Node
	h.mu.Unlock()
	h.check(ctx)
}

func (h *hostCheck) Report(report *agentapi.Report) { report.Host = h.faults.Get() }

func (h *hostCheck) check(ctx context.Context) {
	h.mu.Lock()
	defer h.mu.Unlock()
	d := h.plan
	if len(d.Ports) == 0 {
		return // No plan yet.
	}
	errs := []error{host.CheckLoopback(), h.ports.Check(d.Ports), h.machine.CheckForeign(h.paths.Shared(), d.Rivals...)}
	if d.Kubernetes != "" {
		errs = append(errs, h.machine.CheckKernel(ctx), h.container.Ensure(ctx))
		if !d.OnCgroupV1 {
			errs = append(errs, h.machine.CheckCgroups(d.Kubernetes))
		}
	}
	if network := h.cluster.Network; network != nil {
		for _, r := range d.Ranges {
			errs = append(errs, h.machine.CheckOverlap(r.Option, r.Prefix, append(network.AllDevices(), "kube-ipvs0")...))
		}
		if d.VXLANPort != 0 {
			errs = append(errs, h.cluster.CheckPort(h.paths, d.VXLANPort))
		}
	}
	for _, path := range d.Disks {
		errs = append(errs, h.machine.CheckDisk(path))
	}
	errs = append(errs, h.sysctls.Ensure(d.Sysctls), h.keeper.Ensure(ctx, h.rules(d.OpenFirewall)))

	var faults []*reason.Reason
	for _, err := range h.excuseSlowness(errs, time.Now()) {
		if err != nil {
			faults = append(faults, reason.Of(err))
		}
	}
	h.faults.Set(faults)
}

// excuseSlowness leaves out checks that ran out of time, as on a busy machine, until some have done so for minutes.
func (h *hostCheck) excuseSlowness(errs []error, now time.Time) []error {
	const patience = 3 * time.Minute
	answered := slices.DeleteFunc(slices.Clone(errs), func(err error) bool { return errors.Is(err, context.DeadlineExceeded) })
	if len(answered) == len(errs) {
		h.slowSince = time.Time{}
	} else if h.slowSince = cmp.Or(h.slowSince, now); now.Sub(h.slowSince) > patience {
		return errs
	}
	return answered
}

// rules returns the charm's own firewall rules, with or without the openings.
func (h *hostCheck) rules(open bool) firewall.Own {
	const tcpHeaders = 40
	own := firewall.Own{Name: string(h.paths.Role), IPv6: h.node.PodRange6.IsValid(), ForwardOnly: h.node.OwnCNI}
	// The operator's CNI has rules of its own for pods' packets.
	if open || !h.node.OwnCNI {
		own.PodRange, own.PodRange6 = h.node.PodRange, h.node.PodRange6
	}
	if h.plan.MTU > 0 {
		own.ClampMSS, own.ClampPorts = h.plan.MTU-tcpHeaders, h.plan.ClampPorts
	}
	if !open {
		return own
	}
	addrs := h.plan.Members
	if h.cluster.Nodes != nil {
		addrs = slices.Concat(addrs, h.cluster.Nodes())
	}
	var members []netip.Prefix
	for _, addr := range slices.Compact(slices.SortedFunc(slices.Values(addrs), netip.Addr.Compare)) {
		if addr.Is4() || addr.Is6() && own.IPv6 {
			members = append(members, family.Host(addr))
		}
	}
	for _, port := range h.plan.Inbound {
		own.Open = append(own.Open, firewall.Opening{Protocol: port.Match(), Port: port.Number, From: members})
	}
	if first, last := h.plan.NodePorts[0], h.plan.NodePorts[1]; first != 0 {
		for _, protocol := range []string{"tcp", "udp"} {
			own.Open = append(own.Open, firewall.Opening{Protocol: protocol, Port: first, LastPort: last, From: members})
		}
	}
	if pods := family.Valid(own.PodRange, own.PodRange6); len(pods) > 0 {
		devices := []string{""} // Those of the operator's CNI are unknown.
		if !h.node.OwnCNI {
			devices = h.cluster.Network.Devices(h.node.Network(h.paths))
		}
		for _, device := range devices {
			own.Open = append(own.Open, firewall.Opening{From: pods, Interface: device})
		}
	}
	return own
}

func (h *hostCheck) openings(context.Context) []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	own := h.rules(true)
	return firewall.Own{Name: own.Name, IPv6: own.IPv6, Open: own.Open}.Describe()
}
