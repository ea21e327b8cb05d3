package main

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/juju/gnuflag"
	"golang.org/x/sync/errgroup"

	"leadline/cmd/juju-leadline/model"
	"leadline/lib/base/layout"
)

// models is the way to Juju. Tests put their own in its place.
type models interface {
	Connect(context.Context, model.Options) (client, error)
	List(context.Context, model.Options) ([]model.Model, error)
}

// client is what the plugin uses of a *model.Client.
type client interface {
	Model() model.Model
	User() string
	Status(context.Context) (model.Status, error)
	Watch(context.Context) iter.Seq2[model.Status, error]
	RunActionOn(ctx context.Context, units []string, name string, params model.Params) []model.Result
	Exec(ctx context.Context, units []string, script string) []model.Result
	Log(ctx context.Context, last uint, units ...string) (string, error)
	Close() error
}

// clientStore reaches the controllers that the juju command knows.
type clientStore struct{}

func (clientStore) Connect(ctx context.Context, options model.Options) (client, error) {
	return model.Connect(ctx, options)
}

func (clientStore) List(ctx context.Context, options model.Options) ([]model.Model, error) {
	return model.List(ctx, options)
}

// target is the model that the command line selects.
type target struct {
	models  models
	options model.Options
}

// AddFlags implements cmd.FlagAdder.
func (t *target) AddFlags(f *gnuflag.FlagSet) {
	f.StringVar(&t.options.Model, "m", "", "Model to operate in, as [<controller>:]<model>")
	f.StringVar(&t.options.Model, "model", "", "")
	f.StringVar(&t.options.Controller, "c", "", "Controller to operate in")
	f.StringVar(&t.options.Controller, "controller", "", "")
}

// open connects to the model, which must hold at least one of Leadline's charms.
func (t *target) open(ctx context.Context) (cluster, error) {
	c, err := t.read(ctx, t.options)
	if err != nil || len(applications(c.status)) > 0 {
		return c, err
	}
	_ = c.Close()
	return cluster{}, fmt.Errorf("model %s has none of Leadline's charms; %s", c.Model(), t.elsewhere(ctx, c.Model()))
}

func (t *target) read(ctx context.Context, options model.Options) (cluster, error) {
	client, err := t.models.Connect(ctx, options)
	if err != nil {
		return cluster{}, err
	}
	c := cluster{client: client}
	if c.status, err = client.Status(ctx); err != nil {
		_ = c.Close()
		return cluster{}, err
	}
	return c, nil
}

// elsewhere says which other models on the same controller have the charms.
func (t *target) elsewhere(ctx context.Context, here model.Model) string {
	const atOnce, limit = 8, 30 * time.Second
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	others, err := t.models.List(ctx, model.Options{Model: here.String()})
	if err != nil {
		return err.Error()
	}
	others = slices.DeleteFunc(others, func(m model.Model) bool { return m == here })

	found, unread := make([]string, len(others)), make([]string, len(others))
	var searches errgroup.Group
	searches.SetLimit(atOnce)
	for i, other := range others {
		searches.Go(func() error {
			c, err := t.read(ctx, model.Options{Model: other.String()})
			if err != nil {
				unread[i] = fmt.Sprintf("\ncould not look in %s: %v", other, err)
				return nil
			}
			defer c.Close()
			if names := applications(c.status); len(names) > 0 {
				found[i] = fmt.Sprintf("\n  -m %s  (%s)", other, strings.Join(names, ", "))
			}
			return nil
		})
	}
	_ = searches.Wait() // No search returns an error.
	answer := "found them in no other model on controller " + here.Controller
	if list := strings.Join(found, ""); list != "" {
		answer = "these models have them:" + list
	}
	return answer + strings.Join(unread, "")
}

// applications names those that run one of Leadline's charms.
func applications(status model.Status) []string {
	var names []string
	for _, application := range status.Applications {
		if isOurs(application.Charm) {
			names = append(names, application.Name)
		}
	}
	return names
}

func isOurs(charm string) bool {
	roles := []layout.Role{layout.Master, layout.Worker, layout.Etcd, layout.Integrator}
	return slices.ContainsFunc(roles, func(role layout.Role) bool { return role.Charm() == charm })
}
