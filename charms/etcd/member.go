package etcd

import (
	"context"
	"errors"
	"net/netip"
	"slices"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/pki"
	"leadline/lib/base/reason"
	"leadline/lib/charm/unit"
	"leadline/lib/etcd/etcdadmin"
	"leadline/lib/etcd/etcddata"
	"leadline/lib/etcd/etcdpeers"
	"leadline/lib/etcd/etcdunit"
	"leadline/lib/interfaces/cloudrel"
	"leadline/lib/interfaces/etcdrel"
	"leadline/lib/juju"
	"leadline/lib/juju/rolling"
	"leadline/lib/machine/diagnose"
	"leadline/lib/machine/host"
	"leadline/lib/machine/probe"
	"leadline/lib/release/payload"
)

// member is what the steps of one hook pass to each other.
type member struct {
	etcdunit.Local
	name     juju.UnitName
	settings etcdunit.Settings
	turn     rolling.Turn
	cloud    cloudrel.Link
	payload  *payload.Payload

	cluster etcdunit.Peers
	// me starts as what the unit last told its peers, so a step that does not run takes nothing back.
	me etcdpeers.Peer
	// seat is where the member should listen, and me.Server where it does.
	seat etcdrel.Server
	// front is the address for clients.
	front     unit.Binding
	authority pki.Authority
	paths     map[juju.UnitName]diagnose.Path

	memory etcdunit.Memory
	store  etcddata.Store
	// origin is the zero value while the unit is no member.
	origin     etcddata.Origin
	generation etcdpeers.Generation
	// awaited are the members whose answer a staged rebuild waits for.
	awaited []juju.UnitName

	// local, status and member list are set once the member has answered with quorum.
	local  etcdadmin.Client
	status etcdadmin.Status
	list   etcdadmin.MemberList
}

func newMember(node etcdunit.Local) *member {
	return &member{
		Local: node, name: node.Hook.Unit, turn: rolling.Turn{Hook: node.Hook, Endpoint: etcdpeers.Endpoint},
	}
}

func (m *member) readOptions(ctx context.Context) (err error) {
	m.settings, err = m.Settings(ctx)
	return err
}

func (m *member) readPeers(ctx context.Context) error {
	cluster, err := m.Cluster(ctx)
	if err != nil {
		return err
	}
	if m.seat, err = m.WantedServer(ctx, m.settings); err != nil {
		return err
	}
	if m.front, err = m.Bind(ctx, etcdunit.ClientEndpoint); err != nil {
		return err
	}
	m.cluster, m.me = cluster, cluster.Peers[m.name]
	m.me.ClientAddr, m.me.Epoch, m.me.Candidate = m.front.Addr, max(cluster.Epoch(), m.ownEpoch()), false
	m.me.Credentials = cluster.Credentials(cluster.Access, m.Now())
	return m.closeQuery()
}

// view returns the application with this unit as it is now.
func (m *member) view() etcdpeers.View {
	m.cluster.Peers[m.name] = m.me
	return m.cluster.View
}

// knownMembers returns the newest member list that any unit has read.
func (m *member) knownMembers() etcdadmin.MemberList { return m.view().MemberList(m.generation) }

func (m *member) checkHost(ctx context.Context) error {
	var members []netip.Addr
	for _, peer := range m.view().Peers {
		members = append(members, peer.Server.Addr)
	}
	requests, unknown := m.Requests(ctx) // readClients names a client whose data is bad.
	if unknown != nil {
		// Whoever cannot be read keeps its way through the firewall.
		if _, err := m.UpdatePlan(ctx, func(plan *agentapi.Plan) { members = append(members, plan.Host.Members...) }); err != nil {
			return err
		}
	}
	for _, request := range requests {
		members = append(members, request.Value.Addr)
	}
	members = slices.DeleteFunc(members, func(addr netip.Addr) bool { return !addr.IsValid() })
	slices.SortFunc(members, netip.Addr.Compare)

	ports := slices.Compact(slices.Sorted(slices.Values([]uint16{m.seat.Port, m.seat.PeerPort, m.me.Server.Port, m.me.Server.PeerPort})))
	plan := agentapi.HostPlan{Ports: ports, Disks: []string{m.store.Dir}, Rivals: []string{etcdunit.Service}, Members: slices.Compact(members)}
	for _, port := range ports {
		plan.Inbound = append(plan.Inbound, probe.TCP(port))
	}
	err := m.CheckHost(ctx, plan)
	if hasCode(err, host.CodePortTaken) {
		// A running member does not move to a port on which it would crash.
		m.seat.Port, m.seat.PeerPort = m.me.Server.Port, m.me.Server.PeerPort
	}
	return err
}

func hasCode(err error, code reason.Code) bool {
	cause, ok := errors.AsType[*reason.Reason](err)
	return ok && cause.Code == code
}
