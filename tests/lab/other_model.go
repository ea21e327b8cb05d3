package lab

import (
	"context"
	"fmt"

	"leadline/cmd/juju-leadline/model"
)

// AddModel adds a second model to the controller, with one clean machine, until the next reset. That machine is 0
// there, and has the returned number in the lab. Add all of the current model's machines first.
func (l *Lab) AddModel(ctx context.Context) (name string, id ID, err error) {
	err = l.change(ctx, func(s *state) error {
		name, id = fmt.Sprintf("edge-%d", s.Resets), ID(len(s.workload()))
		if err := s.checkFree(id, id.address()); err != nil {
			return err
		}
		if _, err := l.juju(ctx, "add-model", "--no-switch", name); err != nil {
			return err
		}
		machines, err := l.create(ctx, s, Privileged, id)
		if err != nil {
			return err
		}
		there := *machines[0]
		there.ID = 0
		return l.enrol(ctx, name, []*machine{&there})
	})
	return name, id, err
}

// ConnectTo opens one of the lab's models by its name.
func (l *Lab) ConnectTo(ctx context.Context, name string) (*model.Client, error) {
	return model.Connect(ctx, l.modelOptions(name))
}
