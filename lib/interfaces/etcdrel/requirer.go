package etcdrel

import (
	"cmp"
	"context"
	"crypto/x509"
	"slices"
	"strconv"

	"leadline/lib/base/flags"
	"leadline/lib/base/pki"
	"leadline/lib/base/reason"
	"leadline/lib/juju"
)

// Access is how a unit reaches etcd.
type Access struct {
	// Members are the voting members, oldest first. One that restarts stays listed.
	Members []Server
	CA      pki.PEM
	// Step is that of the CA's rotations, and Origin names this etcd through all of them.
	Step   int
	Origin string
	// Cert is for this unit's request, and empty until that is signed.
	Cert pki.PEM
	// Key comes from a foreign charm, which signs no request.
	Key pki.PEM
	// Generation changes when a restore or a rebuild has replaced the data, after
	// which whatever a client has cached is wrong. It is empty with no Members.
	Generation string
	// troubles are why each unit that does not serve does not, oldest first.
	troubles []juju.From[*reason.Reason]
}

// Trouble returns the gravest of the units' causes, or nil if one of these members says that it serves.
// A member that is off goes on saying so, and therefore a caller that knows gives only those that answer.
func (a Access) Trouble(members []Server) (gravest juju.From[*reason.Reason]) {
	for _, member := range members {
		if !slices.ContainsFunc(a.troubles, func(t juju.From[*reason.Reason]) bool { return t.Unit == member.Unit }) {
			return gravest
		}
	}
	for _, trouble := range a.troubles {
		if graver(trouble.Value, gravest.Value) {
			gravest = trouble
		}
	}
	return gravest
}

// Foreign reports whether etcd is run by another charm than Leadline's.
func (a Access) Foreign() bool { return a.Key != "" }

// Ask publishes this unit's request. Ask in the first hook that sees the
// relation, with no CSR if there is none yet: while no unit has asked, etcd takes
// the application for a foreign one and sends it a key.
func Ask(ctx context.Context, relation juju.Relation, request Request) error {
	return RequestKey.Write(ctx, relation.Mine(), request)
}

// Read returns what etcd's units offer to this one. One unit's bad data hides no other's:
// the error is then flags.Usable, and the Access has that unit's last good offer if there was one.
// The certificate that the unit holds is kept while it is on offer, and as good as any other.
func Read(ctx context.Context, h *juju.Hook, relation juju.Relation, held pki.PEM) (Access, error) {
	mine, _, err := RequestKey.Read(ctx, relation.Mine())
	if err != nil {
		return Access{}, err
	}
	offers, err := OfferKey.ReadAll(ctx, relation)
	if len(offers) == 0 {
		if err != nil {
			return Access{}, err
		}
		return foreignAccess(ctx, relation)
	}
	// A unit that is off goes on denying what the others have since granted.
	if !slices.ContainsFunc(offers, func(o juju.From[Offer]) bool { return o.Value.Denial == nil && o.Value.Certs[h.Unit] != "" }) {
		if i := slices.IndexFunc(offers, func(o juju.From[Offer]) bool { return o.Value.Denial != nil }); i >= 0 {
			return Access{}, offers[i].Value.Denial
		}
	}
	a := access(offers)
	a.Cert = a.choose(h.Unit, mine, held, offers)
	if err != nil && (len(a.Members) == 0 || a.Cert == "") {
		return Access{}, err
	}
	return a, flags.Usable(err)
}

func access(offers []juju.From[Offer]) Access {
	generation := 0
	for _, offer := range offers {
		if offer.Value.Member != nil {
			generation = max(generation, offer.Value.Generation)
		}
	}
	var a Access
	for _, from := range offers {
		offer := from.Value
		if a.CA == "" || offer.Step > a.Step {
			a.CA, a.Step, a.Origin = offer.CA, offer.Step, cmp.Or(offer.Origin, offer.CA.Digest())
		}
		if offer.Member != nil && offer.Generation == generation {
			a.Members = append(a.Members, *offer.Member)
			a.Generation = strconv.Itoa(generation)
		}
		if offer.Cause != nil {
			a.troubles = append(a.troubles, juju.From[*reason.Reason]{Unit: from.Unit, Value: offer.Cause})
		}
	}
	return a
}

// choose returns one of the certificates that the units offer, each of which signs its own.
func (a Access) choose(unit juju.UnitName, request Request, held pki.PEM, offers []juju.From[Offer]) (best pki.PEM) {
	var candidates []pki.PEM
	for _, from := range offers {
		if cert := from.Value.Certs[unit]; from.Value.Step == a.Step || cert.SignedBy(a.CA.First()) {
			candidates = append(candidates, cert)
		}
	}
	if slices.Contains(candidates, held) {
		candidates = slices.Insert(candidates, 0, held)
	}
	var chosen *x509.Certificate
	for _, candidate := range candidates {
		if cert := answer(candidate, request); cert != nil && (chosen == nil || supersedes(cert, chosen)) {
			chosen, best = cert, candidate
		}
	}
	return best
}

// answer returns the certificate if it is for the request's key.
func answer(offered pki.PEM, request Request) *x509.Certificate {
	cert, certErr := offered.Certificate()
	requested, keyErr := request.CSR.Request()
	if certErr != nil || keyErr != nil || !pki.SamePublic(requested.PublicKey, cert.PublicKey) {
		return nil
	}
	return cert
}

// supersedes reports whether cert renews old, which a unit that is off goes on
// offering. One that is only newer does not, or each new member would change it.
func supersedes(cert, old *x509.Certificate) bool {
	newer := cert.NotAfter.Sub(old.NotAfter)
	return newer > (pki.Life-pki.RenewAfter)/2 || newer >= 0 && cert.Subject.SerialNumber != old.Subject.SerialNumber
}

func graver(cause, than *reason.Reason) bool {
	return cause != nil && (than == nil || cause.Level == reason.LevelBlocked && than.Level != reason.LevelBlocked)
}
