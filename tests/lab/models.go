package lab

import (
	"context"
	"fmt"

	"leadline/cmd/juju-leadline/model"
)

func (l *Lab) modelOptions(name string) model.Options {
	return model.Options{Model: name, DataDir: l.jujuData(), Dial: l.Dial}
}

// Connect opens the lab's current model.
func (l *Lab) Connect(ctx context.Context) (*model.Client, error) {
	if err := l.CheckUp(); err != nil {
		return nil, err
	}
	return model.Connect(ctx, l.modelOptions(""))
}

func (l *Lab) status(ctx context.Context) (model.Status, error) {
	client, err := l.Connect(ctx)
	if err != nil {
		return model.Status{}, err
	}
	defer client.Close()
	return client.Status(ctx)
}

// awaitAgents waits until Juju shows the machines as started.
func (l *Lab) awaitAgents(ctx context.Context, name string, machines []*machine) error {
	client, err := model.Connect(ctx, l.modelOptions(name))
	if err != nil {
		return err
	}
	defer client.Close()
	return retry(ctx, commandLimit, func(ctx context.Context) error {
		status, err := client.Status(ctx)
		if err != nil {
			return err
		}
		for _, m := range machines {
			if shown, _ := status.Machine(m.ID.String()); shown.Agent != model.Started {
				return fmt.Errorf("cannot add machine %s: its Juju agent has not started", m.ID)
			}
		}
		return nil
	})
}

// replaceModels adds a model and has the controller destroy all others. Their
// machines are gone already, so it does not wait: hence the new name.
func (l *Lab) replaceModels(ctx context.Context, name string) error {
	old, err := model.List(ctx, l.modelOptions(""))
	if err != nil {
		return fmt.Errorf("%w; start afresh with build/lab down", err)
	}
	if _, err := l.juju(ctx, "add-model", name); err != nil {
		return err
	}
	for _, m := range old {
		if m.Name == "controller" {
			continue
		}
		// One that is already on its way out refuses; the next reset tries again.
		if err := model.Destroy(ctx, l.modelOptions(m.String())); err != nil {
			l.say("Leaving old model %s behind: %v", m.Name, err)
		}
	}
	return nil
}
