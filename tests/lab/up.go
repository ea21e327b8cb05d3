package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"leadline/lib/base/disk"
)

// Up leaves an empty current model with this many clean machines, numbered
// from 0, whatever was there. It keeps a running controller, unless that is bloated.
func (l *Lab) Up(ctx context.Context, machines int) error {
	if machines < 0 || machines > MaxMachines {
		return fmt.Errorf("cannot start %d machines: the lab holds 0 to %d", machines, MaxMachines)
	}
	if err := l.CheckHost(); err != nil {
		return err
	}
	return locked(ctx, func() error {
		began := time.Now()
		image, err := l.Image(ctx, Privileged)
		if err != nil {
			return err
		}
		s, err := l.withController(ctx, image)
		if err != nil {
			return err
		}
		if err := errors.Join(l.reset(ctx, s, machines), l.save(s)); err != nil {
			return err
		}
		l.say("Model %s is ready with %d machines (%.0f s)", s.model(), machines, time.Since(began).Seconds())
		return nil
	})
}

// withController returns the state of a lab whose controller runs.
func (l *Lab) withController(ctx context.Context, image string) (*state, error) {
	if s, err := l.running(); err == nil {
		if controller, err := s.machine(Controller); err == nil && controller.on() {
			if !controller.bloated() {
				return s, l.installWrappers()
			}
			l.say("Replacing the controller, whose disk has grown past %d GiB", controllerDiskLimit>>30)
		}
	}
	if err := l.dismantle(ctx); err != nil {
		return nil, err
	}
	s := new(state)
	return s, l.startController(ctx, s, image)
}

func (l *Lab) reset(ctx context.Context, s *state, count int) error {
	if err := wipeAll(ctx, s.workload()); err != nil {
		return err
	}
	s.Machines = slices.DeleteFunc(s.Machines, func(m *machine) bool { return m.ID != Controller })
	s.Faults = nil
	s.Resets++
	if err := errors.Join(l.nft(ctx, "flush ruleset"), os.RemoveAll(l.path("home", ".kube"))); err != nil {
		return err
	}

	ids := make([]ID, count)
	for i := range ids {
		ids[i] = ID(i)
	}
	var machines []*machine
	var group errgroup.Group
	name := s.model()
	group.Go(func() error { return l.replaceModels(ctx, name) })
	group.Go(func() (err error) {
		machines, err = l.create(ctx, s, Privileged, ids...)
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}
	return l.enrol(ctx, name, machines)
}

// AddMachine boots one more clean machine and adds it to the model.
func (l *Lab) AddMachine(ctx context.Context, kind Kind) (id ID, err error) {
	if kind == Virtual {
		if err := checkVirtualization(); err != nil {
			return 0, fmt.Errorf("cannot add a virtual machine:\n%w", err)
		}
	}
	err = l.change(ctx, func(s *state) error {
		id = ID(len(s.workload()))
		if id == MaxMachines {
			return fmt.Errorf("cannot add a machine: the lab holds %d", MaxMachines)
		}
		if err := s.checkFree(id, id.address()); err != nil {
			return err
		}
		machines, err := l.create(ctx, s, kind, id)
		if err != nil {
			return err
		}
		return l.enrol(ctx, s.model(), machines)
	})
	return id, err
}

// create installs and boots new machines. They are recorded first, so that
// Down finds them even if this process is killed.
func (l *Lab) create(ctx context.Context, s *state, kind Kind, ids ...ID) ([]*machine, error) {
	image, err := l.Image(ctx, kind)
	if err != nil {
		return nil, err
	}
	key, err := os.ReadFile(l.path("ssh-key.pub"))
	if err != nil {
		return nil, err
	}
	var machines []*machine
	for _, id := range ids {
		m := &machine{ID: id, Kind: kind, Address: id.address(), Dir: l.path("machines", id.String())}
		if m.Cgroups, err = planCgroups(m.name()); err != nil {
			return nil, err
		}
		machines = append(machines, m)
	}
	s.Machines = append(s.Machines, machines...)
	if err := l.save(s); err != nil {
		return nil, err
	}
	var group errgroup.Group
	for _, m := range machines {
		group.Go(func() error {
			if err := m.install(ctx, image, key); err != nil {
				return err
			}
			return l.boot(ctx, m, s.mtu(m))
		})
	}
	return machines, group.Wait()
}

// enrol adds machines to the model. Juju numbers them as they register, so
// each waits for the one before to register, though not to finish.
func (l *Lab) enrol(ctx context.Context, model string, machines []*machine) error {
	group, adding := errgroup.WithContext(ctx)
	group.SetLimit(4)
	for _, m := range machines {
		group.Go(func() error { return l.addToModel(adding, model, m) })
		err := retry(adding, m.patience(), func(context.Context) error {
			// A virtual machine is added alone, and its files cannot be seen from here.
			if m.Kind != Virtual && !m.registered() {
				return fmt.Errorf("machine %s did not register with Juju", m.ID)
			}
			return nil
		})
		if err != nil {
			return errors.Join(group.Wait(), err)
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return l.awaitAgents(ctx, model, machines)
}

// registered reports whether Juju, having numbered the machine, has begun to install its agent.
func (m *machine) registered() bool {
	return disk.Exists(m.path("root/var/log/cloud-init-output.log"))
}

func (l *Lab) addToModel(ctx context.Context, model string, m *machine) error {
	ctx, cancel := context.WithTimeout(ctx, m.patience())
	defer cancel()
	for attempt := 1; ; attempt++ {
		said, err := l.Command(ctx, "juju", "add-machine", "--model", model, "ssh:root@"+m.Address.String()).CombinedOutput()
		switch {
		case err == nil && strings.Contains(string(said), fmt.Sprintf("created machine %s\n", m.ID)):
			return nil
		case err == nil:
			return fmt.Errorf("cannot add machine %s: Juju gave it another number; start afresh with build/lab up: %s", m.ID, lastLines(string(said)))
		case attempt == 3 || m.registered() || ctx.Err() != nil:
			return fmt.Errorf("cannot add machine %s: %w: %s", m.ID, err, lastLines(string(said)))
		}
		// Under load, the controller may not know a new model yet.
	}
}

// Down leaves no process, mount, namespace or cgroup. The image stays cached.
func (l *Lab) Down(ctx context.Context) error {
	return locked(ctx, func() error { return l.dismantle(ctx) })
}

func (l *Lab) dismantle(ctx context.Context) error {
	s, err := l.load()
	if err != nil {
		return err
	}
	if err := wipeAll(ctx, s.Machines); err != nil {
		return err
	}
	if err := deleteNamespace(ctx, switchName); err != nil {
		return err
	}
	return os.RemoveAll(l.dir)
}

func wipeAll(ctx context.Context, machines []*machine) error {
	var group errgroup.Group
	for _, m := range machines {
		group.Go(func() error { return m.wipe(ctx) })
	}
	return group.Wait()
}
