// Package integrator is what the cloud integrator's hooks and actions share:
// from a unit's options and relations to an audit of its cloud.
package integrator

import (
	"context"
	"fmt"
	"time"

	"leadline/lib/charm/unit"
	"leadline/lib/cloud"
)

// readTimeout bounds all the calls of one look at the cloud, during which the machine's lock is held.
const readTimeout = time.Minute

// Integrator is one unit of the charm during one hook. Each step fills in one field.
type Integrator struct {
	*unit.Unit
	Open cloud.Opener

	Credentials cloud.Credentials
	Roster      Roster
	Audit       *cloud.Audit

	provider cloud.Provider
}

// ReadCredentials is the step that takes them from trust or from the operator's secret.
func (i *Integrator) ReadCredentials(ctx context.Context) (err error) {
	i.Credentials, err = cloud.ReadCredentials(ctx, i.Hook)
	return err
}

func (i *Integrator) connect(ctx context.Context) (err error) {
	if i.provider == nil {
		i.provider, err = i.Open(ctx, i.Credentials, cloud.Owner{ModelUUID: i.ModelUUID, Application: i.Unit.Unit.Application()})
	}
	return err
}

// Survey is the step that reads the cloud's rules and judges the roster's needs.
// With no members it still proves the credentials.
func (i *Integrator) Survey(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	if err := i.connect(ctx); err != nil {
		return err
	}
	audit, err := cloud.Inspect(ctx, i.provider, i.Roster.Machines, i.Roster.Needs)
	if err == nil {
		i.Audit = audit
	}
	return err
}

// Controller returns what the surveyed cloud's controller manager needs to serve a cluster.
func (i *Integrator) Controller(ctx context.Context, cluster cloud.Cluster) (cloud.Controller, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	return i.Audit.Controller(ctx, cluster)
}

// Purge returns the changes that take away some parts of what the application has made.
func (i *Integrator) Purge(ctx context.Context, parts ...cloud.Part) ([]cloud.Change, error) {
	if err := i.ReadCredentials(ctx); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	if err := i.connect(ctx); err != nil {
		return nil, err
	}
	var all []cloud.Change
	for _, part := range parts {
		changes, err := i.provider.Purge(ctx, part)
		if err != nil {
			return nil, err
		}
		all = append(all, changes...)
	}
	return all, nil
}

// Apply makes changes within a time, and logs and returns those that it made.
func (i *Integrator) Apply(ctx context.Context, limit time.Duration, changes []cloud.Change) ([]cloud.Change, error) {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	made, err := cloud.Apply(limited, changes)
	for _, change := range made {
		i.Log(ctx, "changed the cloud: %s", change.Summary)
	}
	return made, err
}

// Command returns how to run one of the charm's actions.
func (i *Integrator) Command(action string) string {
	return fmt.Sprintf("juju run %s/leader %s", i.Unit.Unit.Application(), action)
}
