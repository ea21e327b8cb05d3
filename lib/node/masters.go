package node

import (
	"context"
	"slices"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/disk"
	"leadline/lib/base/flags"
	"leadline/lib/base/pki"
	"leadline/lib/base/reason"
	"leadline/lib/interfaces/control"
	"leadline/lib/juju"
	"leadline/lib/kube"
	"leadline/lib/machine/diagnose"
	"leadline/lib/machine/probe"
)

// Masters are the API servers that a node knows of. The zero value knows nothing.
type Masters struct {
	Servers []juju.From[control.Server]
	// Relation is where to complain about them.
	Relation juju.Relation
	// Complete is set if all of the cluster's other units could be read.
	Complete bool
}

// KeepServers adds the masters that were in use and are still in the model, but say
// nothing that can be read. A relation that is being removed loses its units one by one.
func (n Node) KeepServers(ctx context.Context, servers []juju.From[control.Server]) ([]juju.From[control.Server], error) {
	plan, err := n.Plan(ctx)
	for _, target := range plan.Paths[agentapi.APIGroup] {
		name := juju.UnitName(target.Unit)
		if name == n.Unit.Unit || slices.ContainsFunc(servers, func(s juju.From[control.Server]) bool { return s.Unit == name }) {
			continue
		}
		if stays, unknown := n.Stays(ctx, name); stays || unknown != nil {
			servers = append(servers, juju.From[control.Server]{Unit: name, Value: control.Server{Addr: target.Addr, Others: target.OtherAddrs, Listening: true}})
			n.Retry() // No hook may tell when it goes.
		}
	}
	slices.SortFunc(servers, func(a, b juju.From[control.Server]) int { return a.Unit.Compare(b.Unit) })
	return servers, err
}

// CodeAnotherCluster is a node that is related to a cluster other than its own.
const CodeAnotherCluster reason.Code = "another-cluster"

// ReachAPI is the step that proves the way to each API server, and has the agent
// balance over them. Even beside an error, it says whether any of them answers.
func (n Node) ReachAPI(ctx context.Context, cluster Cluster) (reachable bool, err error) {
	if err := n.trust(cluster.Cluster); err != nil {
		return false, err
	}
	var targets []probe.Target
	unwell := map[string]bool{}
	for _, server := range cluster.Masters.Servers {
		if server.Value.Listening {
			unwell[string(server.Unit)] = server.Value.Cause != nil
			targets = append(targets, probe.Target{
				Unit: string(server.Unit), Addr: server.Value.Addr, Port: kube.APIPort,
				OtherPorts: []uint16{kube.KubeletPort}, OtherAddrs: server.Value.Others,
				TLS: pki.Files{CA: n.tls().CA}, Path: "/readyz",
			})
		}
	}
	paths, err := n.Reach(ctx, agentapi.APIGroup, cluster.Masters.Relation, targets)
	if err != nil {
		return false, err
	}
	reachable = slices.ContainsFunc(paths, func(p diagnose.Path) bool { return p.Seen.Outcome == probe.OK })
	// A master that knows its own trouble tells of it itself.
	paths = slices.DeleteFunc(paths, func(p diagnose.Path) bool { return unwell[p.Target.Unit] })
	if err := n.Gravest(diagnose.Clock(paths)); err != nil {
		return reachable, flags.Usable(err)
	}
	return reachable, diagnose.Restarting(n.AnyOf(paths), "the API server", paths...)
}

// trust writes the cluster's CA, unless the node already belongs to another's.
func (n Node) trust(cluster control.Cluster) error {
	known, err := pki.Read(n.tls().CA)
	if err != nil {
		return err
	}
	// A node that has missed a rotation knows the new CA by the old one's word.
	if known != cluster.CA && n.Enrolled() && !n.signedBy(cluster.CA) && !cluster.Bridge.SignedBy(known) {
		return reason.Blocked(CodeAnotherCluster, "this node belongs to another cluster").WithFix("replace the unit, or relate it to its own master again")
	}
	return disk.Write(n.tls().CA, []byte(cluster.CA), disk.Public)
}

// signedBy tells a damaged copy of the cluster's CA from another's CA.
func (n Node) signedBy(authorities pki.PEM) bool {
	cert, _ := pki.Read(n.tls().Cert)
	return cert.SignedBy(authorities)
}
