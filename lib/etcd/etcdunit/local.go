// Package etcdunit is one unit of the etcd charm as its hooks and its actions
// both see it: its settings, its files, its peers and its own member.
package etcdunit

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"leadline/lib/base/pki"
	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
	"leadline/lib/charm/unit"
	"leadline/lib/etcd/etcdadmin"
	"leadline/lib/etcd/etcddata"
	"leadline/lib/etcd/etcdpeers"
	"leadline/lib/interfaces/etcdrel"
	"leadline/lib/juju"
	"leadline/lib/machine/supervisor"
)

const (
	// Service is etcd's name under Pebble.
	Service = "etcd"
	// ClientEndpoint is the name of the endpoint that clients relate to.
	ClientEndpoint = "db"
	// AuthoritySecret holds etcd's own CA, which signs for nothing else.
	AuthoritySecret juju.Secret[Authority] = "etcd-ca"
)

// Local is the etcd unit on this machine.
type Local struct {
	*unit.Unit
	Dial etcdadmin.Dialer
	// Unpack turns a database file into the data folder of a new cluster.
	Unpack etcddata.Unpacker
}

// New returns the etcd unit on a real machine.
func New(u *unit.Unit) Local {
	return Local{Unit: u, Dial: etcdadmin.Dial, Unpack: etcddata.Etcdutl(u.Paths.Program("etcdutl"))}
}

// Memory is what a unit keeps for the hooks and actions that have no relations to ask.
type Memory struct {
	// Dir is the Store's, once there has been data in it.
	Dir string `json:"dir,omitempty"`
	// Server is where the running etcd listens. It lags the options until a restart.
	Server etcdrel.Server `json:"seat,omitzero"`
	// Generation is the last of which the unit has had data.
	Generation etcdpeers.Generation `json:"generation,omitzero"`
	// Member is the last that it ran.
	Member etcdadmin.ID `json:"member,omitempty"`
	// Mounted is whether Dir is a file system of its own, which a reboot may leave unmounted.
	Mounted bool `json:"mounted,omitempty"`
	// Evictions is the leader's count as of the member's last restart for one.
	Evictions int `json:"evictions,omitempty"`
}

func (n Local) memoryFile() string { return n.Paths.State("member.json") }

// Recall returns the unit's Memory, or none if the file is damaged. The next hook works it out again.
func (n Local) Recall() (Memory, error) {
	memory, _, err := stored.Recall[Memory](n.memoryFile())
	return memory, err
}

// Remember replaces the unit's Memory.
func (n Local) Remember(memory Memory) error { return stored.Save(n.memoryFile(), memory) }

// Store returns where the data is: where it has been so far, else on the unit's
// Juju storage, else in /var/lib/etcd. It also lists that storage.
func (n Local) Store(ctx context.Context) (store etcddata.Store, attached []string, err error) {
	memory, err := n.Recall()
	if err != nil {
		return store, nil, err
	}
	if attached, err = n.Storage(ctx, "data"); err != nil {
		return store, nil, err
	}
	ownDisk := etcddata.Store{Dir: n.DefaultDir()}
	switch {
	case memory.Dir != "":
		return etcddata.Store{Dir: memory.Dir}, attached, nil
	case len(attached) > 0 && !n.hasDataIn(ownDisk):
		return etcddata.Store{Dir: attached[0]}, attached, nil
	default:
		return ownDisk, attached, nil
	}
}

func (n Local) hasDataIn(store etcddata.Store) bool {
	origin, recorded, _ := store.Origin()
	return n.Owns(origin) || !recorded && store.Written() && n.Services.Started(Service)
}

// Owns reports whether some data is this unit's.
func (n Local) Owns(origin etcddata.Origin) bool {
	return origin.Unit == n.Hook.Unit && origin.ModelUUID == n.ModelUUID
}

// DefaultDir returns where the data is kept without Juju storage.
func (n Local) DefaultDir() string { return n.Paths.Host("/var/lib/etcd") }

// Settings returns the options, or the last good ones with a flags.Usable reason.
func (n Local) Settings(ctx context.Context) (Settings, error) {
	return unit.ReadSettings[Options](ctx, n.Unit)
}

// WantedServer returns where the options and the binding ask the member to listen.
func (n Local) WantedServer(ctx context.Context, settings Settings) (etcdrel.Server, error) {
	binding, err := n.Bind(ctx, etcdpeers.Endpoint)
	return etcdrel.Server{Unit: n.Hook.Unit, Addr: binding.Addr, Others: binding.Others, Port: settings.Port, PeerPort: settings.PeerPort}, err
}

// TLS returns the files of one of the unit's certificates.
func (n Local) TLS(name string) pki.Files {
	return pki.Files{CA: n.Paths.Cert("ca"), Cert: n.Paths.Cert(name), Key: n.Paths.Key(name)}
}

// AdminTLS returns the files with which the charm and etcdctl open etcd.
func (n Local) AdminTLS() pki.Files { return n.TLS("admin") }

// Loopback is where a unit reaches its own member.
func Loopback() netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, 1}) }

// LocalURL returns the URL of the unit's own member.
func LocalURL(server etcdrel.Server) string {
	return etcdrel.Server{Addr: Loopback(), Port: server.Port}.URL()
}

// DialLocal connects to the unit's own member.
func (n Local) DialLocal() (etcdadmin.Client, error) {
	url, err := n.localURL()
	if err != nil {
		return nil, err
	}
	return n.Dial(url, n.AdminTLS())
}

// HealthPath is where a member says whether it serves.
const HealthPath = "/health"

func (n Local) localURL() (string, error) {
	memory, err := n.Recall()
	switch {
	case err != nil:
		return "", err
	case !n.Services.Started(Service):
		return "", errors.New("etcd does not run on this unit: its status says why")
	case memory.Server.Port == 0:
		return strings.TrimSuffix(supervisor.HealthChecks(n.Paths)[Service].URL, HealthPath), nil
	}
	return LocalURL(memory.Server), nil
}

// Connect connects to any member, and to the unit's own without leaving the machine.
func (n Local) Connect(member etcdadmin.Member) (etcdadmin.Client, error) {
	switch {
	case member.Unit() == n.Hook.Unit:
		return n.DialLocal()
	case member.ClientURL == "":
		return nil, fmt.Errorf("%s has not started yet", member)
	default:
		return n.Dial(member.ClientURL, n.AdminTLS())
	}
}

// Self stands for the unit's own member.
func (n Local) Self() etcdadmin.Member { return etcdadmin.Member{Name: etcdadmin.NameOf(n.Hook.Unit)} }

// Ask calls one member, over a connection of its own.
func Ask[T any](ctx context.Context, n Local, member etcdadmin.Member, call func(etcdadmin.Client, context.Context) (T, error)) (answer T, err error) {
	client, err := n.Connect(member)
	if err != nil {
		return answer, err
	}
	defer client.Close()
	return call(client, ctx)
}

// StatusOf returns what a member says of itself.
func (n Local) StatusOf(ctx context.Context, member etcdadmin.Member) (etcdadmin.Status, error) {
	return Ask(ctx, n, member, etcdadmin.Client.Status)
}

// Peers is the peer relation with what it holds.
type Peers struct {
	etcdpeers.View
	Relation juju.Relation
	Cluster  etcdpeers.Cluster
	Access   etcdpeers.Access
}

// Cluster reads the peer relation.
func (n Local) Cluster(ctx context.Context) (Peers, error) {
	relations, err := n.Relations(ctx, etcdpeers.Endpoint)
	if err != nil {
		return Peers{}, err
	}
	if len(relations) == 0 {
		return Peers{}, reason.Waiting(unit.CodeRelationMissing, "joining the %s relation", etcdpeers.Endpoint)
	}
	c := Peers{Relation: relations[0], View: etcdpeers.View{Peers: map[juju.UnitName]etcdpeers.Peer{}}}
	goal, goalErr := n.Goal(ctx)
	others, othersErr := etcdpeers.PeerKey.ReadAll(ctx, c.Relation)
	mine, _, mineErr := etcdpeers.PeerKey.Recall(ctx, c.Relation.Mine())
	access, _, accessErr := etcdpeers.AccessKey.Read(ctx, c.Relation.Ours())
	record, _, recordErr := etcdpeers.ClusterKey.Read(ctx, c.Relation.Ours())
	c.Goal, c.Cluster, c.Access, c.Peers[n.Hook.Unit] = goal.Units, record, access, mine
	for _, other := range others {
		c.Peers[other.Unit] = other.Value
	}
	// The leader works out again what it has no good copy of. The others wait for that.
	leader, _ := n.IsLeader(ctx)
	if leader && stored.Damaged(recordErr) {
		c.Cluster, recordErr = c.NextCluster(), nil
	}
	if leader && stored.Damaged(accessErr) {
		accessErr = nil
	}
	if err := errors.Join(goalErr, othersErr, mineErr, recordErr, accessErr); err != nil {
		return Peers{}, err
	}
	return c, nil
}

// Requests returns what the units of every client have asked for.
func (n Local) Requests(ctx context.Context) ([]juju.From[etcdrel.Request], error) {
	relations, err := n.Relations(ctx, ClientEndpoint)
	if err != nil {
		return nil, err
	}
	return etcdrel.RequestKey.ReadAll(ctx, relations...)
}

// KeysAtRisk reports whether a related master has keys that no export holds.
func (n Local) KeysAtRisk(ctx context.Context) (master juju.UnitName, atRisk bool) {
	requests, _ := n.Requests(ctx) // Malformed data is in the status already.
	exported := func(r juju.From[etcdrel.Request]) bool { return r.Value.KeysExported }
	if len(requests) == 0 || slices.ContainsFunc(requests, exported) {
		return "", false
	}
	return requests[0].Unit, true
}

// Token makes the ID of each generation's cluster differ from every other.
func (n Local) Token(generation etcdpeers.Generation) string {
	return fmt.Sprintf("%s-%d-%s", n.ModelUUID, generation.Number, etcdadmin.NameOf(generation.Founder))
}

// ClientIdentity returns the identity of one of etcd's clients. It names no
// host, so it cannot pass for a member.
func ClientIdentity(user string, epoch int) pki.Identity {
	return pki.Identity{Name: user, Client: true, Epoch: strconv.Itoa(epoch)}
}

// Lineage names this application among all others, in every snapshot that it takes.
// Its first CA tells it from an earlier one of the same name, whose backups it must not prune.
func (n Local) Lineage() (string, error) {
	origin, err := os.ReadFile(n.originFile())
	return fmt.Sprintf("%s-%s-%s", n.Model, n.Hook.Unit.Application(), origin), err
}
