package cloudintegrator

import (
	"cmp"
	"context"
	"fmt"

	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
	"leadline/lib/cloud"
	"leadline/lib/cloud/integrator"
	"leadline/lib/interfaces/cloudrel"
	"leadline/lib/juju"
)

// outcome is what the flags have come to.
type outcome struct {
	charm
	// lacking is why there are no credentials.
	lacking *reason.Reason
	members integrator.Members
	// partial is whether a member may be missing, since its data cannot be read.
	partial    bool
	latest     *integrator.Survey
	controller *offeredController
	noted      bool
}

func (o outcome) summary() string {
	switch {
	case o.latest == nil:
		return "standing by"
	case len(o.members.Machines) == 0:
		return fmt.Sprintf("%s accepts the credentials", o.latest.Credentials.Kind)
	}
	return cmp.Or(o.latest.Doubt(), o.latest.Audit.Hosts[0].Network+" allows the cluster's traffic")
}

// publish tells the members how this hook came out, and arranges to look again
// if the cause lies in the cloud, whose changes bring no hook.
func (o outcome) publish(ctx context.Context, cause *reason.Reason) error {
	leader, err := o.IsLeader(ctx)
	if err != nil {
		return err
	}
	if err := o.alarm.Set(ctx, leader && o.lacking == nil && (cause != nil || o.noted)); err != nil {
		o.Log(ctx, "the next look at the cloud waits for update-status: %v", err)
	}
	if !leader {
		return nil
	}
	// Trouble with the cloud leaves a controller manager running. Only the user's word ends it.
	options, err := juju.Config[integrator.ControllerOptions](ctx, o.Hook)
	if err != nil {
		return err
	}
	withdrawn := !options.Wanted || o.lacking != nil && o.lacking.Code == cloud.CodeNoCredentials
	if withdrawn {
		_, err = o.keepConfiguration(ctx, nil)
	}
	return cmp.Or(err, o.offer(ctx, withdrawn))
}

func (o outcome) offer(ctx context.Context, withdrawn bool) error {
	controllers := map[string]*cloudrel.Controller{}
	for _, relation := range o.members.Relations {
		controller, err := o.controllerFor(ctx, relation)
		if err != nil && (!withdrawn || !stored.Damaged(err)) {
			return err
		}
		if controller != nil && !withdrawn {
			controllers[relation.ID] = controller
		}
	}
	offer := cloudrel.Offer{Managed: len(controllers) > 0}
	if o.latest != nil {
		offer.Findings = o.latest.Findings()
	}
	for _, relation := range o.members.Relations {
		offer.Controller = controllers[relation.ID]
		if err := cloudrel.OfferKey.Write(ctx, relation.Ours(), offer); err != nil {
			return err
		}
	}
	return nil
}

// controllerFor returns this hook's controller if the relation is the masters', or else the one offered there before.
func (o outcome) controllerFor(ctx context.Context, relation juju.Relation) (*cloudrel.Controller, error) {
	before, _, err := cloudrel.OfferKey.Read(ctx, relation.Ours())
	if o.controller == nil || err != nil && !stored.Damaged(err) {
		return before.Controller, err
	}
	application, err := relation.RemoteApplication(ctx)
	if err != nil || application != o.controller.masters {
		return nil, err
	}
	if o.partial && before.Controller != nil {
		for node, id := range before.Controller.ProviderIDs {
			o.controller.ProviderIDs[node] = cmp.Or(o.controller.ProviderIDs[node], id)
		}
	}
	if before.Controller == nil || before.Controller.Secret != o.controller.Secret {
		err = relation.Grant(ctx, o.controller.Secret)
	}
	return &o.controller.Controller, err
}
