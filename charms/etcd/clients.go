package etcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"leadline/lib/base/pki"
	"leadline/lib/base/reason"
	"leadline/lib/etcd/etcdadmin"
	"leadline/lib/etcd/etcdpeers"
	"leadline/lib/etcd/etcdunit"
	"leadline/lib/interfaces/etcdrel"
	"leadline/lib/juju"
)

// readClients names a client whose request is malformed. The others are served all the same.
func (m *member) readClients(ctx context.Context) error {
	requests, err := m.Requests(ctx)
	for _, request := range requests {
		// One that etcd has a certificate for was checked then.
		if request.Value.CSR != "" && m.cluster.Access.Users[etcdpeers.UserOf(request.Unit)] != etcdadmin.Root && !signed(request) {
			err = cmp.Or(err, juju.Malformed(request.Unit, pki.ErrUnproved))
		}
	}
	return err
}

// serveClients answers on every db relation. cause is why this member does not serve.
func (m *member) serveClients(ctx context.Context, cause *reason.Reason) error {
	relations, err := m.Relations(ctx, etcdunit.ClientEndpoint)
	for _, relation := range relations {
		switch client, readErr := m.readClient(ctx, relation); {
		case readErr != nil:
			err = cmp.Or(err, readErr)
		case client.asks:
			err = cmp.Or(err, m.offer(ctx, client, cause))
		case client.foreign:
			err = cmp.Or(err, m.replyLegacy(ctx, client))
		}
	}
	return err
}

// offer updates the last offer with what this hook knows, and leaves the rest of it standing.
func (m *member) offer(ctx context.Context, client clientApp, cause *reason.Reason) error {
	offer := client.offer
	var refusal error
	if m.authority.Cert != "" {
		offer.CA = m.authority.Cert
		offer.Certs, refusal = m.sign(client)
	}
	switch client.role(m.cluster.Access.Users) {
	case etcdadmin.Root:
		offer.Denial = nil
	case etcdadmin.Guest:
		offer.Denial = m.denial(client.application)
	}
	offer.Cause = cmp.Or(offer.Denial, cause)
	if m.generation.Number > 0 && offer.CA != "" {
		offer.Member, offer.Generation = nil, 0
		if m.votes(m.name) {
			seat := m.me.Server
			seat.Addr, seat.Others = m.front.Addr, m.front.Others
			offer.Member, offer.Generation = &seat, m.me.Generation.Number
		}
	}
	bag := client.relation.Mine()
	return errors.Join(refusal, etcdrel.Legacy{}.Write(ctx, bag), etcdrel.OfferKey.Write(ctx, bag, offer))
}

// sign returns the certificates of a client's units. A first one waits until etcd
// knows what its user may do, and one whose request cannot be signed stays.
func (m *member) sign(client clientApp) (certs map[juju.UnitName]pki.PEM, refusal error) {
	certs = map[juju.UnitName]pki.PEM{}
	for unit, cert := range client.offer.Certs {
		if slices.Contains(client.units, unit) {
			certs[unit] = cert
		}
	}
	for _, request := range client.requests {
		user := etcdpeers.UserOf(request.Unit)
		if request.Value.CSR == "" || certs[request.Unit] == "" && m.cluster.Access.Users[user] == "" {
			continue
		}
		identity := etcdunit.ClientIdentity(user, m.me.Epoch)
		identity.Epoch = fmt.Sprintf("%s.%.20s", identity.Epoch, request.Value.Epoch)
		switch cert, err := m.authority.Sign(certs[request.Unit], identity, request.Value.CSR, m.Now()); {
		case errors.Is(err, pki.ErrUnproved):
			refusal = cmp.Or(refusal, juju.Malformed(request.Unit, err))
		case err != nil:
			refusal = cmp.Or(refusal, err)
		default:
			certs[request.Unit] = cert
		}
	}
	return certs, refusal
}

func (m *member) denial(application string) *reason.Reason {
	owner := m.cluster.Access.Owner
	if owner == application {
		return reason.Waiting(CodeUsersPending, "etcd has yet to give this master its rights")
	}
	return reason.Blocked(CodeTaken, "%s holds the cluster of %s", m.name.Application(), cmp.Or(owner, "another charm")).
		WithFix("relate %s to an etcd of its own", application)
}
