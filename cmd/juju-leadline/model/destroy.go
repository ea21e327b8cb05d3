package model

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/juju/juju/rpc/params"
	"github.com/juju/names/v5"
)

// Destroy has the controller remove a model by force, with its machines and
// storage, running no hook. It returns once the removal has begun.
func Destroy(ctx context.Context, options Options) error {
	// The controller gets a store of its own, since Connect may leave a relay's address in its copy.
	target, err := findTarget(options)
	if err != nil {
		return err
	}
	client, err := Connect(ctx, options)
	if err != nil {
		return err
	}
	defer client.Close()
	controller, err := target.connect(ctx, "")
	if err != nil {
		return err
	}
	defer controller.Close()
	status, err := client.Status(ctx)
	if err != nil {
		return err
	}

	yes, noWait := true, time.Duration(0)
	machines := params.DestroyMachinesParams{Force: true, MaxWait: &noWait}
	for _, m := range status.Machines {
		machines.MachineTags = append(machines.MachineTags, names.NewMachineTag(m.ID).String())
	}
	models := params.DestroyModelsParams{Models: []params.DestroyModelParams{{
		ModelTag: names.NewModelTag(client.model.UUID).String(), DestroyStorage: &yes, Force: &yes, MaxWait: &noWait,
	}}}
	// A model waits for ever on a dead machine that was not forced out first.
	_, err = request[params.DestroyMachineResults](ctx, client.connection, facade{"MachineManager", 11}, "DestroyMachineWithParams", machines)
	if err == nil {
		var results params.ErrorResults
		results, err = request[params.ErrorResults](ctx, controller, facade{"ModelManager", 10}, "DestroyModels", models)
		err = cmp.Or(err, results.Combine())
	}
	if err != nil {
		return fmt.Errorf("cannot destroy model %s: %w", client.model, err)
	}
	return nil
}
