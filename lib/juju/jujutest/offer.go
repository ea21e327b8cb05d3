package jujutest

import (
	"crypto/sha256"
	"errors"
	"fmt"

	"leadline/lib/juju"
)

var errConsumerGrant = errors.New("sharing consumer secrets across a cross model relation not supported")

// Home names the model that an application is in.
type Home struct{ Name, UUID string }

// Consume is `juju offer`, then `juju consume` under a name of the consumer's choice, and `juju integrate`.
// The applications must have different Homes. The test still calls each by its own name, and no two may share one.
func (m *Model) Consume(consumer, offered *Application, name string) *Relation {
	m.t.Helper()
	if consumer.Home == offered.Home {
		m.t.Fatalf("%s and %s are in one model", consumer.Name, offered.Name)
	}
	r := m.Integrate(consumer, offered)
	r.offered, r.offer = offered, name
	return r
}

// farName returns what an application calls the one on the other side.
func (r *Relation) farName(a *Application) string {
	_, far, _ := r.sides(a)
	switch r.offered {
	case nil:
		return far.application.Name
	case a:
		// The token is the consuming application's, and outlasts its relations.
		return fmt.Sprintf("remote-%.16x", sha256.Sum256([]byte(far.application.Home.UUID+far.application.Name)))
	}
	return r.offer
}

// shown returns what an application calls a unit on the other side.
func (r *Relation) shown(a *Application, unit juju.UnitName) juju.UnitName {
	if unit == "" {
		return ""
	}
	return juju.UnitName(fmt.Sprintf("%s/%d", r.farName(a), unit.Number()))
}
