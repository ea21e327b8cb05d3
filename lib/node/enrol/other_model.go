package enrol

import (
	"cmp"
	"slices"

	"leadline/lib/base/pki"
	"leadline/lib/juju"
)

// Name returns the name by which people know the unit.
func (a Applicant) Name() juju.UnitName { return cmp.Or(a.home(), a.Unit) }

// home takes a unit's word for its name only where Juju gives none.
func (a Applicant) home() juju.UnitName {
	if a.Unit.Consumer() {
		return a.Home
	}
	return ""
}

// asEnrolled gives each unit of another model the name under which its node was enrolled. Juju 4
// makes up a new one for each relation, and the first is in the certificates that a removal revokes.
func asEnrolled(applicants []Applicant, records map[string]record) []Applicant {
	applicants = slices.Clone(applicants)
	for i, applicant := range applicants {
		known := records[applicant.Node]
		if known.Home == "" || known.Home != applicant.home() || slices.ContainsFunc(applicants, func(a Applicant) bool { return a.Unit == known.Unit }) {
			continue
		}
		cert, certErr := known.Cert.Certificate()
		request, requestErr := applicant.Request.Request()
		if certErr == nil && requestErr == nil && pki.SamePublic(cert.PublicKey, request.PublicKey) {
			applicants[i].Unit = known.Unit
		}
	}
	return applicants
}
