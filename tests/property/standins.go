package property

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"strconv"

	"leadline/lib/addons"
	"leadline/lib/base/flags"
	"leadline/lib/base/pki"
	"leadline/lib/base/reason"
	"leadline/lib/charm/unit"
	"leadline/lib/controlplane"
	"leadline/lib/etcd/etcdunit"
	"leadline/lib/interfaces/control"
	"leadline/lib/interfaces/etcdrel"
	"leadline/lib/juju"
	"leadline/lib/kube"
	"leadline/lib/kube/access"
	"leadline/lib/machine/supervisor"
	"leadline/lib/node/enrol"
)

const codeStandIn reason.Code = "stand-in"

type step = func(context.Context) error

// chain returns a charm whose steps each need the one before.
func chain(u *unit.Unit, publish func(context.Context, *reason.Reason) error, steps ...step) unit.Charm {
	return unit.Charm{Graph: func(g *flags.Graph) unit.Conclusion {
		payloads := flags.Add(g, "payload", func(ctx context.Context) (unit.Payloads, error) { return u.Install(ctx, u.Attached) })
		before := flags.Do1(g, "agent", u.RunAgent, payloads)
		for i, do := range steps {
			before = flags.Do(g, strconv.Itoa(i), do, before)
		}
		return unit.Conclusion{Summary: "standing in", Publish: func(ctx context.Context, cause *reason.Reason) error { return publish(ctx, cause.Brief()) }}
	}}
}

// standInEtcd signs every request, and offers each of its units as a member.
func (w *world) standInEtcd() func(*unit.Unit) unit.Charm {
	ca := must(pki.NewAuthority("etcd", w.Now))
	return func(u *unit.Unit) unit.Charm {
		me := w.Unit(u.Unit)
		return chain(u, func(ctx context.Context, cause *reason.Reason) error {
			relations, err := u.Relations(ctx, etcdunit.ClientEndpoint)
			for _, relation := range relations {
				old, _, _ := etcdrel.OfferKey.Read(ctx, relation.Mine())
				requests, _ := etcdrel.RequestKey.ReadAll(ctx, relation)
				offer := etcdrel.Offer{
					Member: &etcdrel.Server{Unit: u.Unit, Addr: address(me), Port: 2379, PeerPort: 2380},
					CA:     ca.Cert, Certs: map[juju.UnitName]pki.PEM{}, Generation: 1, Cause: cause,
				}
				for _, request := range requests {
					if csr := request.Value.CSR; csr != "" {
						identity := pki.Identity{Name: string(request.Unit), Client: true, Epoch: request.Value.Epoch}
						offer.Certs[request.Unit] = must(ca.Sign(old.Certs[request.Unit], identity, csr, u.Now()))
					}
				}
				err = errors.Join(err, etcdrel.OfferKey.Write(ctx, relation.Mine(), offer), u.AnswerComplaints(ctx, relation))
			}
			return err
		}, func(context.Context) error {
			if !w.raft.serves(me) {
				return reason.Blocked(codeStandIn, "etcd is down")
			}
			return nil
		})
	}
}

// master is a control plane whose keys exist from the start, on a machine that is no node.
type master struct {
	controlplane.Plane
	ledger *access.Ledger
}

func (w *world) standInMaster() func(*unit.Unit) unit.Charm {
	keys := must(controlplane.NewKeys(control.Identity{
		Name: "test", PodRange: netip.MustParsePrefix("10.244.0.0/16"), NodeMask: 24, ServiceRange: netip.MustParsePrefix("10.96.0.0/16"), Domain: "cluster.local",
	}, w.Now))
	ledger := &access.Ledger{}
	return func(u *unit.Unit) unit.Charm {
		m := &master{ledger: ledger, Plane: controlplane.Plane{Unit: u, Keys: keys, Addr: address(w.Unit(u.Unit))}}
		return chain(u, m.publish, m.useEtcd, m.runAPI, m.enrolWorkers)
	}
}

func (m *master) cluster() control.Cluster {
	return control.Cluster{Identity: m.Keys.Identity, CA: m.Keys.CA.Cert, VXLANPort: 4789}
}

func (m *master) useEtcd(ctx context.Context) error {
	u := m.Unit
	relations, err := u.Require(ctx, "etcd", "etcd")
	if err != nil {
		return err
	}
	if err := etcdrel.Ask(ctx, relations[0], etcdrel.Request{CSR: must(pki.EnsureRequest(u.Paths.Key(controlplane.EtcdClient))), Addr: m.Addr}); err != nil {
		return err
	}
	access, err := etcdrel.Read(ctx, u.Hook, relations[0])
	if err != nil || len(access.Members) == 0 || access.Trouble(access.Members).Value != nil || pki.CheckExpiry("certificate", access.Cert, u.Now()) != nil {
		return reason.Waiting(codeStandIn, "etcd does not serve this master")
	}
	return nil
}

func (m *master) runAPI(ctx context.Context) error {
	service := m.Unit.Service(must(m.Unit.Store().Current()), controlplane.APIServer)
	service.Health = supervisor.Health{Socket: controlplane.APIServer}
	return cmp.Or(m.Issue(m.Hosts(), m.Unit.Now()), m.Unit.Services.Ensure(ctx, service))
}

func (m *master) enrolWorkers(ctx context.Context) error {
	u := m.Unit
	relations, err := u.Relations(ctx, control.Endpoint)
	if leader, _ := u.IsLeader(ctx); err != nil || !leader {
		return err
	}
	client := must(kube.Admin(u.Paths, u.Transport))
	keeper := addons.Keeper{Client: client, Wait: u.Wait}
	if err := keeper.Apply(ctx, addons.Set{Name: "token", Typed: enrol.Policy(m.Keys.Credentials.Token)[:2]}); err != nil {
		return err
	}
	var applicants []enrol.Applicant
	workers, _ := control.RegistrationKey.ReadAll(ctx, relations...)
	for _, worker := range workers {
		applicants = append(applicants, enrol.Applicant{Unit: worker.Unit, Registration: worker.Value})
	}
	again, err := enrol.Registry{Client: client, CA: m.Keys.CA, Cluster: m.cluster(), Now: u.Now(), Model: u.ModelUUID, Goal: u.Goal, Ledger: m.ledger}.Sync(ctx, applicants)
	if again {
		u.Retry()
	}
	return err
}

func (m *master) publish(ctx context.Context, cause *reason.Reason) (err error) {
	u := m.Unit
	server := control.Server{Addr: m.Addr, Listening: u.Services.Started(controlplane.APIServer), Cause: cause}
	for _, relation := range must(u.Relations(ctx, control.Endpoint)) {
		err = errors.Join(err, control.ServerKey.Write(ctx, relation.Mine(), server), u.AnswerComplaints(ctx, relation))
		if !must(u.IsLeader(ctx)) {
			continue
		}
		if _, exists, _ := controlplane.CredentialsSecret.Read(ctx, u.Hook); !exists {
			must(controlplane.CredentialsSecret.Create(ctx, u.Hook, m.Keys.Credentials))
		}
		cluster := m.cluster()
		cluster.Secret = must(controlplane.CredentialsSecret.ID(ctx, u.Hook))
		err = errors.Join(err, relation.Grant(ctx, cluster.Secret), control.ClusterKey.Write(ctx, relation.Ours(), cluster))
	}
	return err
}
