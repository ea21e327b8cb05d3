package etcd

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
	"leadline/lib/charm/unit"
	"leadline/lib/etcd/etcdadmin"
	"leadline/lib/etcd/etcdpeers"
	"leadline/lib/etcd/etcdunit"
	"leadline/lib/interfaces/etcdrel"
	"leadline/lib/machine/host"
	"leadline/lib/machine/probe"
)

// peers is the application as this hook found it, and the unit's place in it.
type peers struct {
	member
	settings etcdunit.Settings
	cluster  etcdunit.Peers
	// server is where the member should listen, and me.Server where it does.
	server etcdrel.Server
	// binding is the address for clients.
	binding unit.Binding
	// me is the one thing that steps share: the draft of what the unit will tell its peers.
	// It starts as what they were last told, so a step that does not run takes nothing back.
	me *etcdpeers.Peer
}

func (m member) readPeers(ctx context.Context, settings etcdunit.Settings) (peers, error) {
	cluster, err := m.Cluster(ctx)
	if err != nil {
		return peers{}, err
	}
	server, err := m.WantedServer(ctx, settings)
	if err != nil {
		return peers{}, err
	}
	binding, err := m.Bind(ctx, etcdunit.ClientEndpoint)
	if err != nil {
		return peers{}, err
	}
	me := cluster.Peers[m.name]
	me.ClientAddr, me.Epoch, me.Candidate = binding.Addr, max(cluster.Epoch(), m.ownEpoch()), false
	me.Credentials = cluster.Credentials(cluster.Access, m.Now())
	busyUntil, _, err := stored.Recall[time.Time](m.busyFile())
	if err == nil {
		me.Query.Close(busyUntil, m.Now())
	}
	return peers{member: m, settings: settings, cluster: cluster, server: server, binding: binding, me: &me}, err
}

// view returns the application with this unit as it is now.
func (p peers) view() etcdpeers.View {
	p.cluster.Peers[p.name] = *p.me
	return p.cluster.View
}

// knownMembers returns the newest member list that any unit has read.
func (d *data) knownMembers() etcdadmin.MemberList { return d.view().MemberList(d.generation) }

// checkHost returns where the member can listen, beside an error too.
func checkHost(ctx context.Context, d data) (etcdrel.Server, error) {
	var members []netip.Addr
	for _, peer := range d.view().Peers {
		members = append(members, peer.Server.Addr)
	}
	requests, unknown := d.Requests(ctx) // readClients names a client whose data is bad.
	if unknown != nil {
		// Whoever cannot be read keeps its way through the firewall.
		if _, err := d.UpdatePlan(ctx, func(plan *agentapi.Plan) { members = append(members, plan.Host.Members...) }); err != nil {
			return d.server, err
		}
	}
	for _, request := range requests {
		members = append(members, request.Value.Addr)
	}
	members = slices.DeleteFunc(members, func(addr netip.Addr) bool { return !addr.IsValid() })
	slices.SortFunc(members, netip.Addr.Compare)

	ports := slices.Compact(slices.Sorted(slices.Values([]uint16{d.server.Port, d.server.PeerPort, d.me.Server.Port, d.me.Server.PeerPort})))
	plan := agentapi.HostPlan{Ports: ports, Disks: []string{d.store.Dir}, Rivals: []string{etcdunit.Service}, Members: slices.Compact(members)}
	for _, port := range ports {
		plan.Inbound = append(plan.Inbound, probe.TCP(port))
	}
	err := d.CheckHost(ctx, plan)
	if hasCode(err, host.CodePortTaken) {
		// A running member does not move to a port on which it would crash.
		d.server.Port, d.server.PeerPort = d.me.Server.Port, d.me.Server.PeerPort
	}
	return d.server, err
}

func hasCode(err error, code reason.Code) bool {
	cause, ok := errors.AsType[*reason.Reason](err)
	return ok && cause.Code == code
}
