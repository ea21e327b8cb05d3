package unittest

import (
	"context"
	"errors"
	"maps"
	"slices"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/layout"
	"leadline/lib/base/reason"
	"leadline/lib/machine/firewall"
	"leadline/lib/machine/probe"
)

// Agent is a unit.Agent that reads the plan from disk and, unless told
// otherwise, finds all well. It answers only while its service runs.
type Agent struct {
	// Host are the machine's faults.
	Host []*reason.Reason
	// Sees, if set, returns what a probe of a target finds. A zero Route is filled in.
	Sees func(probe.Target) probe.Observation
	// Edit, if set, has the last word on each report.
	Edit func(agentapi.Plan, *agentapi.Report)
	// Err, if set, fails every call.
	Err error

	unit *Unit
	// woken is the report as it was when Settle last looked.
	woken agentapi.Report
	// owed is set while the last wake has failed.
	owed bool
}

func (a *Agent) running() bool {
	return a.unit.Daemon.Healthy(string(a.unit.Paths.Role) + "-agent")
}

func (a *Agent) failure() error {
	if !a.running() {
		return errors.New("cannot reach the agent: it does not run")
	}
	return a.Err
}

// Report implements unit.Agent.
func (a *Agent) Report(context.Context) (agentapi.Report, error) {
	if err := a.failure(); err != nil {
		return agentapi.Report{}, err
	}
	return a.report(), nil
}

func (a *Agent) report() agentapi.Report {
	plan, daemon := a.unit.Plan(), a.unit.Daemon
	report := agentapi.Report{Host: slices.Clone(a.Host), Paths: map[string][]probe.Observation{}, Healthy: map[string]bool{}}
	for group, targets := range plan.Paths {
		for _, target := range targets {
			report.Paths[group] = append(report.Paths[group], a.probe(target))
		}
	}
	for name := range daemon.checks() {
		report.Healthy[name] = daemon.Healthy(name)
	}
	report.Images.Known = len(plan.Images) > 0
	if plan.Node.Name != "" {
		report.Node = agentapi.NodeReport{Overlay: agentapi.Found(), Partners: agentapi.Found(), Pods: agentapi.Found(), Ready: daemon.Healthy("kubelet")}
	}
	report.Outcomes.Pods.Known, report.Cluster.Work.Known = plan.Pods.Node != "" && daemon.Healthy("kubelet"), plan.Cluster.Image != ""
	if a.Edit != nil {
		a.Edit(plan, &report)
	}
	return report
}

func (a *Agent) probe(target probe.Target) probe.Observation {
	seen := probe.Observation{Outcome: probe.OK, Ready: target.Path != ""}
	if a.Sees != nil {
		seen = a.Sees(target)
	}
	if own := a.unit.Machine.Addresses; seen.Route == (probe.Route{}) && len(own) > 0 {
		seen.Route = probe.Route{Source: own[0].Addr, Interface: own[0].Interface, MTU: 1500}
	}
	return seen
}

// Survey implements unit.Agent, with one row for each of the plan's paths.
func (a *Agent) Survey(context.Context) ([]agentapi.Probe, error) {
	var probes []agentapi.Probe
	paths := a.unit.Plan().Paths
	for _, group := range slices.Sorted(maps.Keys(paths)) {
		for _, target := range paths[group] {
			probes = append(probes, agentapi.Probe{
				From: string(a.unit.Name), To: target.Unit, Addr: target.Addr,
				Port: probe.TCP(target.Port).String(), Result: a.probe(target).Outcome.String(),
			})
		}
	}
	return probes, a.failure()
}

// Openings implements unit.Agent, with one line for each of the plan's inbound ports.
func (a *Agent) Openings(context.Context) ([]string, error) {
	var rules []string
	for _, port := range a.unit.Plan().Host.Inbound {
		rules = append(rules, "accept "+port.String())
	}
	return rules, a.failure()
}

// Firewall is a unit.Firewall that, unless told otherwise, lets everything pass.
type Firewall struct {
	// Drops, if set, returns the rule that drops a packet, or "".
	Drops func(firewall.Packet) string
	// Removed lists the roles whose chains were removed.
	Removed []layout.Role
	// Err, if set, fails Remove.
	Err error
}

// Judge implements unit.Firewall.
func (f *Firewall) Judge(_ context.Context, packet firewall.Packet) firewall.Verdict {
	var rule string
	if f.Drops != nil {
		rule = f.Drops(packet)
	}
	return firewall.Verdict{Sure: true, Blocks: rule != "", Rule: rule, Text: rule}
}

// Remove implements unit.Firewall.
func (f *Firewall) Remove(_ context.Context, role layout.Role) error {
	f.Removed = append(f.Removed, role)
	return f.Err
}
