package cloudintegrator

import (
	"cmp"
	"context"

	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
	"leadline/lib/cloud"
	"leadline/lib/cloud/integrator"
	"leadline/lib/interfaces/cloudrel"
	"leadline/lib/juju"
)

// publish tells the members how this hook came out, and arranges to look again
// if the cause lies in the cloud, whose changes bring no hook.
func (s *steps) publish(ctx context.Context, cause, lacking *reason.Reason, noted bool) error {
	leader, err := s.IsLeader(ctx)
	if err != nil {
		return err
	}
	if err := s.alarm.Set(ctx, leader && lacking == nil && (cause != nil || noted)); err != nil {
		s.Log(ctx, "the next look at the cloud waits for update-status: %v", err)
	}
	if !leader {
		return nil
	}
	// Trouble with the cloud leaves a controller manager running. Only the operator's word ends it.
	options, err := juju.Config[integrator.ControllerOptions](ctx, s.Hook)
	if err != nil {
		return err
	}
	withdrawn := !options.Wanted || lacking != nil && lacking.Code == cloud.CodeNoCredentials
	if withdrawn {
		_, err = s.keepConfiguration(ctx, nil)
	}
	return cmp.Or(err, s.offer(ctx, withdrawn))
}

func (s *steps) offer(ctx context.Context, withdrawn bool) error {
	controllers := map[string]*cloudrel.Controller{}
	for _, relation := range s.Roster.Relations {
		controller, err := s.controllerFor(ctx, relation)
		if err != nil && (!withdrawn || !stored.Damaged(err)) {
			return err
		}
		if controller != nil && !withdrawn {
			controllers[relation.ID] = controller
		}
	}
	offer := cloudrel.Offer{Managed: len(controllers) > 0}
	if s.Audit != nil {
		offer.Findings = s.Findings()
	}
	for _, relation := range s.Roster.Relations {
		offer.Controller = controllers[relation.ID]
		if err := cloudrel.OfferKey.Write(ctx, relation.Ours(), offer); err != nil {
			return err
		}
	}
	return nil
}

// controllerFor returns this hook's controller if the relation is the masters', or else the one offered there before.
func (s *steps) controllerFor(ctx context.Context, relation juju.Relation) (*cloudrel.Controller, error) {
	before, _, err := cloudrel.OfferKey.Read(ctx, relation.Ours())
	if s.controller == nil || err != nil && !stored.Damaged(err) {
		return before.Controller, err
	}
	application, err := relation.RemoteApplication(ctx)
	if err != nil || application != s.controller.masters {
		return nil, err
	}
	// Juju commits a grant before relation data, so a secret that is named there has been granted.
	if before.Controller == nil || before.Controller.Secret != s.controller.Secret {
		err = relation.Grant(ctx, s.controller.Secret)
	}
	return &s.controller.Controller, err
}
