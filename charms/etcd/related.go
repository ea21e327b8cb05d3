package etcd

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"leadline/lib/base/stored"
	"leadline/lib/etcd/etcdadmin"
	"leadline/lib/etcd/etcdpeers"
	"leadline/lib/etcd/etcdunit"
	"leadline/lib/interfaces/etcdrel"
	"leadline/lib/juju"
)

// clientApp is one application on the db endpoint.
type clientApp struct {
	relation    juju.Relation
	application string
	units       []juju.UnitName
	requests    []juju.From[etcdrel.Request]
	// offer is this unit's last, and legacy the credentials in its last legacy reply.
	offer  etcdrel.Offer
	legacy etcdrel.Legacy
	// asks is whether it sends requests, and foreign whether it is known to send none. At first it is neither.
	asks, foreign bool
}

// related is all of them.
type related struct {
	// relations are in the order in which they were made.
	relations []clientApp
	// goal also holds the applications and the units that have yet to join, or to finish leaving.
	goal map[juju.UnitName]juju.GoalUnit
}

func (m member) readRelated(ctx context.Context, users etcdadmin.Users) (related, error) {
	relations, relationsErr := m.Relations(ctx, etcdunit.ClientEndpoint)
	goal, goalErr := m.Goal(ctx)
	if err := errors.Join(relationsErr, goalErr); err != nil {
		return related{}, err
	}
	slices.SortFunc(relations, func(a, b juju.Relation) int { return cmp.Compare(numberOf(a), numberOf(b)) })
	r := related{goal: goal.Relations[etcdunit.ClientEndpoint]}
	for _, relation := range relations {
		client, err := readClient(ctx, relation, users)
		if err != nil {
			return related{}, err
		}
		r.relations = append(r.relations, client)
	}
	return r, m.timeSilence(r.relations)
}

func numberOf(relation juju.Relation) int {
	_, digits, _ := strings.Cut(relation.ID, ":")
	number, _ := strconv.Atoi(digits)
	return number
}

func readClient(ctx context.Context, relation juju.Relation, users etcdadmin.Users) (clientApp, error) {
	application, applicationErr := relation.RemoteApplication(ctx)
	units, unitsErr := relation.Units(ctx)
	offer, offered, offerErr := etcdrel.OfferKey.Recall(ctx, relation.Mine())
	legacy, legacyErr := etcdrel.ReadLegacy(ctx, relation.Mine())
	requests, requestsErr := etcdrel.RequestKey.ReadAll(ctx, relation)
	// readClients names a request that is there and cannot be read.
	unreadable := stored.Damaged(requestsErr) || stored.TooNew(requestsErr)
	if unreadable {
		requestsErr = nil
	}
	client := clientApp{relation: relation, application: application, units: units, requests: requests, offer: offer, legacy: legacy}
	client.asks = offered || len(requests) > 0 || unreadable && legacy.Key == ""
	client.foreign = !client.asks && (legacy.Key != "" || users[etcdpeers.UserOf(application)] != "")
	return client, cmp.Or(applicationErr, unitsErr, offerErr, legacyErr, requestsErr)
}

func (r related) has(application string) bool {
	_, expected := r.goal[juju.UnitName(application)]
	return application != "" && (expected || slices.ContainsFunc(r.relations, func(c clientApp) bool { return c.application == application }))
}

// lingering reports whether something has left the relations and not yet the model, of which no hook will tell.
func (r related) lingering() bool {
	for name, unit := range r.goal {
		if unit.Dying() || !slices.ContainsFunc(r.relations, func(c clientApp) bool { return c.application == name.Application() }) {
			return true
		}
	}
	return false
}

// firstMaster returns the application that has asked properly and was related first, or "".
// One that was denied comes after any that was not, and only if it gives its address, as a master does.
func (r related) firstMaster() string {
	var waiting string
	for _, client := range r.relations {
		switch proved := len(client.offer.Certs) > 0 || slices.ContainsFunc(client.requests, signed); {
		case proved && client.offer.Denial == nil:
			return client.application
		case proved && slices.ContainsFunc(client.requests, func(r juju.From[etcdrel.Request]) bool { return r.Value.Addr.IsValid() }):
			waiting = cmp.Or(waiting, client.application)
		}
	}
	return waiting
}

func signed(request juju.From[etcdrel.Request]) bool {
	parsed, err := request.Value.CSR.Request()
	return err == nil && parsed.CheckSignature() == nil
}

func (r related) anyForeignRoot(users etcdadmin.Users) bool {
	return slices.ContainsFunc(r.relations, func(c clientApp) bool { return c.foreign && users[etcdpeers.UserOf(c.application)] == etcdadmin.Root })
}

// anyServedGuest reports whether a guest has had a certificate from this unit already.
func (r related) anyServedGuest(users etcdadmin.Users) bool {
	return slices.ContainsFunc(r.relations, func(c clientApp) bool {
		return c.role(users) == etcdadmin.Guest && (c.legacy.Key != "" || len(c.offer.Certs) > 0)
	})
}

// role returns the application's, or "" if it has no user.
func (c clientApp) role(users etcdadmin.Users) etcdadmin.Role {
	role := users[etcdpeers.UserOf(c.application)]
	for _, unit := range c.units {
		role = cmp.Or(role, users[etcdpeers.UserOf(unit)])
	}
	return role
}
