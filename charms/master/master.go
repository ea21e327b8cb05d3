package master

import (
	"context"
	"net/netip"
	"slices"

	"leadline/lib/addons"
	"leadline/lib/agent/agentapi"
	"leadline/lib/charm/unit"
	"leadline/lib/controlplane"
	"leadline/lib/controlplane/ownership"
	"leadline/lib/interfaces/control"
	"leadline/lib/interfaces/etcdrel"
	"leadline/lib/juju"
	"leadline/lib/juju/rolling"
	"leadline/lib/kube"
	"leadline/lib/kube/localstorage"
	"leadline/lib/kube/workload"
	"leadline/lib/machine/probe"
	"leadline/lib/node"
	"leadline/lib/node/enrol"
)

// master is what the steps of one hook pass to each other.
type master struct {
	node.Node
	plane controlplane.Plane
	turn  rolling.Turn

	leader bool
	// peers is the zero Relation in the first hook, before Juju has made it.
	peers           juju.Relation
	workerRelations []juju.Relation
	// others are the other masters and the workers.
	others []enrol.Applicant

	etcdRelation juju.Relation
	etcd         etcdrel.Access
	// etcdReached are the URLs of the members that answer.
	etcdReached []string
	// etcdSource is the address from which this master calls etcd.
	etcdSource netip.Addr
	dial       ownership.Dialer
	// dataIsOurs is set once etcd has shown this hook the cluster's own data.
	dataIsOurs bool

	// These three are there once the API is ready.
	client  *kube.Client
	sets    *addons.Keeper
	census  *workload.Monitor
	summary string

	volumes localstorage.Controller
}

func newMaster(u *unit.Unit, dial ownership.Dialer) *master {
	return &master{
		Node:  node.Node{Unit: u},
		plane: controlplane.Plane{Unit: u},
		turn:  rolling.Turn{Hook: u.Hook, Endpoint: controlplane.PeerEndpoint},
		dial:  dial,
	}
}

func (m *master) readOptions(ctx context.Context) (err error) {
	m.plane.Settings, err = unit.ReadSettings[controlplane.Options](ctx, m.Unit)
	m.Settings = m.plane.Settings.Node
	return err
}

func (m *master) checkHost(ctx context.Context) error {
	// Until the cluster is founded, the ranges to check are those in the options.
	identity := m.plane.Settings.Identity
	keys, found, err := controlplane.KeysSecret.Read(ctx, m.Hook)
	if err != nil {
		return err
	}
	if found {
		identity = keys.Identity
	}
	m.Cluster = control.Cluster{Identity: identity, VXLANPort: m.plane.Settings.VXLANPort, MTU: m.plane.Settings.MTU}
	return m.CheckHost(ctx, m.hostDuty())
}

func (m *master) hostDuty() agentapi.HostPlan {
	host := m.HostPlan()
	host.Ports = append(host.Ports, kube.APIPort, controlplane.ControllerManagerPort, controlplane.SchedulerPort)
	host.Rivals = append(host.Rivals, controlplane.APIServer)
	host.Inbound = append(host.Inbound, probe.TCP(kube.APIPort))
	for _, other := range m.others {
		host.Members = append(host.Members, other.Addr, other.Overlay)
	}
	host.Members = slices.Compact(host.Members)
	return host
}
