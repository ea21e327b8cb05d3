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

// Integrator is one unit of the charm during one hook.
type Integrator struct {
	*unit.Unit
	Open cloud.Opener
}

// ReadCredentials is the step that takes them from trust or from the user's secret.
func (i Integrator) ReadCredentials(ctx context.Context) (cloud.Credentials, error) {
	return cloud.ReadCredentials(ctx, i.Hook)
}

func (i Integrator) connect(ctx context.Context, credentials cloud.Credentials) (cloud.Provider, error) {
	return i.Open(ctx, credentials, cloud.Owner{ModelUUID: i.ModelUUID, Application: i.Unit.Unit.Application()})
}

// Survey is one look at the cloud.
type Survey struct {
	Integrator
	Credentials cloud.Credentials
	Members     Members
	Audit       *cloud.Audit

	provider cloud.Provider
}

// Inspect reads the cloud's rules and judges the members' needs.
// With no members it still proves the credentials.
func (i Integrator) Inspect(ctx context.Context, credentials cloud.Credentials, members Members) (*Survey, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	provider, err := i.connect(ctx, credentials)
	if err != nil {
		return nil, err
	}
	return (&Survey{Integrator: i, Credentials: credentials, Members: members, provider: provider}).Repeat(ctx)
}

// Repeat looks again, after a change.
func (s *Survey) Repeat(ctx context.Context) (_ *Survey, err error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	next := *s
	if next.Audit, err = cloud.Inspect(ctx, s.provider, s.Members.Machines, s.Members.Needs); err != nil {
		return nil, err
	}
	return &next, nil
}

// Controller returns what the surveyed cloud's controller manager needs to serve a cluster.
func (s *Survey) Controller(ctx context.Context, cluster cloud.Cluster) (cloud.Controller, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	return s.Audit.Controller(ctx, cluster)
}

// Purge returns the changes that take away some parts of what the application has made.
func (i Integrator) Purge(ctx context.Context, parts ...cloud.Part) ([]cloud.Change, error) {
	credentials, err := i.ReadCredentials(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	provider, err := i.connect(ctx, credentials)
	if err != nil {
		return nil, err
	}
	var all []cloud.Change
	for _, part := range parts {
		changes, err := provider.Purge(ctx, part)
		if err != nil {
			return nil, err
		}
		all = append(all, changes...)
	}
	return all, nil
}

// Apply makes changes within a time, and logs and returns those that it made.
func (i Integrator) Apply(ctx context.Context, limit time.Duration, changes []cloud.Change) ([]cloud.Change, error) {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	made, err := cloud.Apply(limited, changes)
	for _, change := range made {
		i.Log(ctx, "changed the cloud: %s", change.Summary)
	}
	return made, err
}

// Command returns how to run one of the charm's actions.
func (i Integrator) Command(action string) string {
	return fmt.Sprintf("juju run %s/leader %s", i.Unit.Unit.Application(), action)
}
