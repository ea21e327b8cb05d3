package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"leadline/lib/etcdnode"
	"leadline/lib/etcdrel"
	"leadline/lib/juju"
	"leadline/lib/pki"
	"leadline/lib/reason"
)

// readClients names a client whose request is malformed. The others are served all the same.
func (m *member) readClients(ctx context.Context) error {
	_, err := m.Requests(ctx)
	return err
}

// serveClients answers on every db relation. cause is why this member does not serve.
func (m *member) serveClients(ctx context.Context, cause *reason.Reason) error {
	relations, err := m.Relations(ctx, etcdnode.ClientEndpoint)
	if err != nil {
		return err
	}
	var silent []juju.Relation
	for _, relation := range relations {
		offer, offered, offerErr := etcdrel.OfferKey.Read(ctx, relation.Mine())
		requests, malformed := etcdrel.RequestKey.ReadAll(ctx, relation)
		switch {
		case offerErr != nil:
			err = cmp.Or(err, offerErr)
		case offered || len(requests) > 0 || malformed != nil:
			offer.Cause = cause
			err = cmp.Or(err, m.offer(ctx, relation, offer, requests))
		default:
			silent = append(silent, relation)
		}
	}
	return cmp.Or(err, m.serveForeign(ctx, silent))
}

// offer updates the last offer with what this hook knows, and leaves the rest of it standing.
func (m *member) offer(ctx context.Context, relation juju.Relation, offer etcdrel.Offer, requests []juju.From[etcdrel.Request]) error {
	var refusal error
	if m.authority.Cert != "" {
		certs := map[juju.UnitName]pki.PEM{}
		for _, request := range requests {
			if request.Value.CSR == "" {
				continue // It has only said that it will send one.
			}
			identity := etcdnode.ClientIdentity(string(request.Unit), m.me.Epoch)
			identity.Epoch = fmt.Sprintf("%s.%.20s", identity.Epoch, request.Value.Epoch)
			switch cert, err := m.authority.Sign(offer.Certs[request.Unit], identity, request.Value.CSR, m.Now()); {
			case errors.Is(err, pki.ErrUnproved):
				refusal = cmp.Or(refusal, juju.Malformed(request.Unit, err))
			case err != nil:
				return err
			default:
				certs[request.Unit] = cert
			}
		}
		offer.CA, offer.Certs = m.authority.Cert, certs
	}
	if m.generation.Number > 0 && offer.CA != "" {
		offer.Member, offer.Generation = nil, 0
		if m.votes(m.name) {
			seat := m.me.Seat
			seat.Addr, seat.Others = m.front.Addr, m.front.Others
			offer.Member, offer.Generation = &seat, m.me.Generation.Number
		}
	}
	return errors.Join(refusal, etcdrel.Legacy{}.Write(ctx, relation.Mine()), etcdrel.OfferKey.Write(ctx, relation.Mine(), offer))
}
