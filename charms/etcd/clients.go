package etcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"leadline/lib/base/flags"
	"leadline/lib/base/pki"
	"leadline/lib/base/reason"
	"leadline/lib/etcd/etcdadmin"
	"leadline/lib/etcd/etcdpeers"
	"leadline/lib/etcd/etcdunit"
	"leadline/lib/interfaces/etcdrel"
	"leadline/lib/juju"
	"leadline/lib/release/payload"
)

// readClients names a client whose request is malformed. The others are served all the same.
func (m member) readClients(ctx context.Context, access flags.Optional[etcdpeers.Access]) error {
	requests, err := m.Requests(ctx)
	for _, request := range requests {
		// One that etcd has a certificate for was checked then.
		if request.Value.CSR != "" && access.Value.Users[etcdpeers.UserOf(request.Unit)] != etcdadmin.Root && !signed(request) {
			err = cmp.Or(err, juju.Malformed(request.Unit, pki.ErrUnproved))
		}
	}
	return err
}

// responder is what a unit knows when it answers its clients. Any part may be missing.
type responder struct {
	data
	authority etcdunit.Authority
	payload   *payload.Payload
}

// serveClients answers on every db relation. cause is why this member does not serve.
func (r *responder) serveClients(ctx context.Context, cause *reason.Reason) error {
	relations, err := r.Relations(ctx, etcdunit.ClientEndpoint)
	for _, relation := range relations {
		switch client, readErr := readClient(ctx, relation, r.cluster.Access.Users); {
		case readErr != nil:
			err = cmp.Or(err, readErr)
		case client.asks:
			err = cmp.Or(err, r.offer(ctx, client, cause))
		case client.foreign:
			err = cmp.Or(err, r.replyLegacy(ctx, client))
		}
	}
	return err
}

// offer updates the last offer with what this hook knows, and leaves the rest of it standing.
func (r *responder) offer(ctx context.Context, client clientApp, cause *reason.Reason) error {
	offer := client.offer
	var refusal error
	if r.authority.Cert != "" {
		offer.CA, offer.Step, offer.Origin = r.authority.Bundle(), r.authority.Step, r.authority.Origin
		offer.Certs, refusal = r.sign(client)
	}
	switch client.role(r.cluster.Access.Users) {
	case etcdadmin.Root:
		offer.Denial = nil
	case etcdadmin.Guest:
		offer.Denial = r.denial(client.application)
	}
	offer.Cause = cmp.Or(offer.Denial, cause)
	if r.generation.Number > 0 && offer.CA != "" {
		offer.Member, offer.Generation = nil, 0
		if r.votes(r.name) {
			server := r.me.Server
			server.Addr, server.Others = r.binding.Addr, r.binding.Others
			offer.Member, offer.Generation = &server, r.me.Generation.Number
		}
	}
	bag := client.relation.Mine()
	return errors.Join(refusal, etcdrel.Legacy{}.Write(ctx, bag), etcdrel.OfferKey.Write(ctx, bag, offer))
}

// sign returns the certificates of a client's units. A first one waits until etcd
// knows what its user may do, and one whose request cannot be signed stays.
func (r *responder) sign(client clientApp) (certs map[juju.UnitName]pki.PEM, refusal error) {
	certs = map[juju.UnitName]pki.PEM{}
	for unit, cert := range client.offer.Certs {
		if slices.Contains(client.units, unit) {
			certs[unit] = cert
		}
	}
	for _, request := range client.requests {
		user := etcdpeers.UserOf(request.Unit)
		if request.Value.CSR == "" || certs[request.Unit] == "" && r.cluster.Access.Users[user] == "" {
			continue
		}
		identity := etcdunit.ClientIdentity(user, r.me.Epoch)
		identity.Epoch = fmt.Sprintf("%s.%.20s", identity.Epoch, request.Value.Epoch)
		switch cert, err := r.authority.Sign(certs[request.Unit], identity, request.Value.CSR, r.Now()); {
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

func (r *responder) denial(application string) *reason.Reason {
	owner := r.cluster.Access.Owner
	if owner == application {
		return reason.Waiting(CodeUsersPending, "etcd has yet to give this master its rights")
	}
	return reason.Blocked(CodeTaken, "%s holds the cluster of %s", r.name.Application(), cmp.Or(owner, "another charm")).
		WithFix("relate %s to an etcd of its own", application)
}
