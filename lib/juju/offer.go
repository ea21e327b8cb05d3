package juju

import (
	"context"
	"regexp"
	"strings"

	"leadline/lib/base/reason"
)

// A relation crosses models when one application consumes another's offer. Neither side then sees the
// other's own name, only its units' numbers, and Juju 3's goal state lists none of the other side's units.

// CodeOtherModel is a relation that cannot cross models, or not in that direction.
const CodeOtherModel reason.Code = "other-model"

// consumerName is what an offering model calls an application that consumes the offer.
var consumerName = regexp.MustCompile(`^remote-[0-9a-f]{32}$`)

// Consumer reports whether the unit is in another model, which consumes an offer of this one.
func (n UnitName) Consumer() bool { return consumerName.MatchString(n.Application()) }

// In returns the name by which people know the unit outside its model, as Juju writes an offer's.
func (n UnitName) In(model string) UnitName { return UnitName(model+".") + n }

// Target returns how a juju command names the unit's application, with the model if the name has one.
func (n UnitName) Target() string {
	if model, application, named := strings.Cut(n.Application(), "."); named {
		return "-m " + model + " " + application
	}
	return n.Application()
}

// Model returns the UUID of the model that owns the secret, or "" if the URI does not say.
func (id SecretID) Model() string {
	if rest, named := strings.CutPrefix(string(id), "secret://"); named {
		model, _, _ := strings.Cut(rest, "/")
		return model
	}
	return ""
}

// CrossesModels reports whether the other side is in another model.
func (r Relation) CrossesModels(ctx context.Context) (bool, error) {
	application, err := r.RemoteApplication(ctx)
	if err != nil || consumerName.MatchString(application) {
		return err == nil, err
	}
	return r.consumes(ctx)
}

// consumes reports whether the other side is an offer. The goal state then has its URL in place of its name.
func (r Relation) consumes(ctx context.Context) (bool, error) {
	application, err := r.RemoteApplication(ctx)
	if err != nil || consumerName.MatchString(application) {
		return false, err
	}
	goal, err := r.hook.Goal(ctx)
	related := goal.Relations[r.endpoint()]
	if _, local := related[UnitName(application)]; local {
		return false, nil
	}
	for name := range related {
		if strings.Contains(string(name), ".") {
			return true, nil
		}
	}
	return false, err
}
