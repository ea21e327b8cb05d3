package main

import (
	"context"

	"leadline/lib/addons"
	"leadline/lib/enrol"
	"leadline/lib/juju"
	"leadline/lib/pki"
)

// registerNodes, on the leader, sets the API up for nodes and enrols every one.
func (m *master) registerNodes(ctx context.Context) error {
	if !m.leader {
		return nil
	}
	policy := append(enrol.Policy(m.Credentials.Token), enrol.PolicyReaders(m.Cluster.NetworkPolicy)...)
	if err := m.sets.Apply(ctx, addons.Set{Name: "enrolment", Typed: policy}); err != nil {
		return err
	}
	me := enrol.Applicant{Unit: m.Unit.Unit, Member: m.Member, Master: true}
	me.Cause = m.Last.Flags.Cause()
	applicants := append([]enrol.Applicant{me}, m.others...)

	hosts := m.plane.Hosts()
	for _, server := range m.Servers {
		hosts = append(hosts, server.Value.Addr.String())
	}
	again, err := enrol.Registry{
		Client: m.client, CA: m.plane.Keys.CA, Cluster: m.Cluster, APIHosts: hosts, Now: m.Now(), Exists: m.Stays, Only: m.nodeConcerned(),
		Admitted: func(unit juju.UnitName, cert pki.PEM) {
			if unit == me.Unit {
				m.Signed = cert
			}
		},
	}.Sync(ctx, applicants)
	if again {
		m.Retry()
	}
	return err
}

// nodeConcerned names the one Node that a hook about one worker need look at. It is
// "" when others may be waiting too: for an earlier hook's work, or for a name or an address.
func (m *master) nodeConcerned() (node string) {
	if m.Last.Retry || len(m.Last.Flags) == 0 {
		return ""
	}
	for _, other := range m.others {
		if cause := other.Cause; cause != nil && (cause.Code == enrol.CodeAddressTaken || cause.Code == enrol.CodeNameTaken) {
			return ""
		}
		if other.Unit == m.Remote && !other.Master {
			node = other.Node
		}
	}
	return node
}
