package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/juju/juju/juju/osenv"
	"github.com/juju/juju/jujuclient"
	"github.com/juju/juju/rpc/params"
)

// Model names a model on a controller.
type Model struct {
	Controller string `json:"controller"`
	Owner      string `json:"owner"`
	Name       string `json:"name"`
	UUID       string `json:"uuid"`
}

// String returns the model's full name, which Options.Model and juju -m accept.
func (m Model) String() string {
	return m.Controller + ":" + m.Owner + "/" + m.Name
}

// List returns the models that the user can see on the controller that options select, by name.
func List(ctx context.Context, options Options) ([]Model, error) {
	target, err := findTarget(options)
	if err != nil {
		return nil, err
	}
	return target.list(ctx)
}

// Find returns the model that options select. It asks the controller only if the store does not know.
func Find(ctx context.Context, options Options) (Model, error) {
	target, err := findTarget(options)
	if err != nil {
		return Model{}, err
	}
	return target.resolve(ctx)
}

// target is a controller in a client store, and the model that was asked for, if any.
type target struct {
	store      jujuclient.ClientStore
	controller string
	model      string
	dial       DialFunc
}

func findTarget(options Options) (*target, error) {
	store, err := openStore(options)
	if err != nil {
		return nil, fmt.Errorf("cannot read Juju's client store: %w", err)
	}
	name, fallback := options.Model, options.Controller
	if options.DataDir == "" {
		usual := os.Getenv(osenv.JujuModelEnvKey)
		// A controller that was asked for outranks another in the environment.
		if controller, _, named := strings.Cut(usual, ":"); !named || fallback == "" || fallback == controller {
			name = cmp.Or(name, usual)
		}
		fallback = cmp.Or(fallback, os.Getenv(osenv.JujuControllerEnvKey))
	}
	t := &target{store: store, controller: fallback, model: name, dial: options.Dial}
	if controller, model, ok := strings.Cut(name, ":"); ok {
		t.controller, t.model = cmp.Or(controller, fallback), model
	}
	if t.controller == "" {
		if t.controller, err = store.CurrentController(); err != nil {
			return nil, fmt.Errorf("cannot find a controller: %w; run juju switch, or set JUJU_DATA", err)
		}
	}
	if _, err := store.ControllerByName(t.controller); err != nil {
		return nil, fmt.Errorf("cannot find a controller: %w; see juju controllers", err)
	}
	return t, nil
}

// openStore returns the user's own store, or a copy in memory. With Dial it
// must be a copy, because Juju writes back the address that it connected to.
func openStore(options Options) (jujuclient.ClientStore, error) {
	if options.DataDir == "" && options.Dial == nil {
		return jujuclient.NewFileClientStore(), nil
	}
	dir := cmp.Or(options.DataDir, osenv.JujuXDGDataHomeDir())
	controllers, err := jujuclient.ReadControllersFile(filepath.Join(dir, "controllers.yaml"))
	if err != nil {
		return nil, err
	}
	store := jujuclient.NewMemStore()
	store.Controllers, store.CurrentControllerName = controllers.Controllers, controllers.CurrentController
	if store.Accounts, err = jujuclient.ReadAccountsFile(filepath.Join(dir, "accounts.yaml")); err != nil {
		return nil, err
	}
	if store.Models, err = jujuclient.ReadModelsFile(filepath.Join(dir, "models.yaml")); err != nil {
		return nil, err
	}
	return store, nil
}

// resolve finds the model in the store, which is only a cache, or else asks the controller.
func (t *target) resolve(ctx context.Context) (Model, error) {
	name := t.model
	if name == "" {
		var err error
		if name, err = t.store.CurrentModel(t.controller); err != nil {
			return Model{}, fmt.Errorf("cannot find a model: controller %s has no current one; name one with -m", t.controller)
		}
	}
	model := Model{Controller: t.controller}
	var qualified bool
	if model.Owner, model.Name, qualified = strings.Cut(name, "/"); !qualified {
		account, err := t.store.AccountDetails(t.controller)
		if err != nil {
			return Model{}, fmt.Errorf("cannot log in to controller %s: %w; run juju login", t.controller, err)
		}
		model.Owner, model.Name = account.User, name
	}
	if details, err := t.store.ModelByName(t.controller, model.Owner+"/"+model.Name); err == nil {
		model.UUID = details.ModelUUID
		return model, nil
	}
	models, err := t.list(ctx)
	if err != nil {
		return Model{}, err
	}
	var names []string
	for _, m := range models {
		if m.String() == model.String() {
			return m, nil
		}
		names = append(names, m.Owner+"/"+m.Name)
	}
	return Model{}, fmt.Errorf("cannot find model %s: the controller has %s", model, cmp.Or(strings.Join(names, ", "), "none"))
}

func (t *target) list(ctx context.Context) (_ []Model, err error) {
	conn, err := t.connect(ctx, "")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, conn.Close()) }()
	list, err := request[params.UserModelList](ctx, conn, facade{"ModelManager", 10}, "ListModels", params.Entity{Tag: conn.api.AuthTag().String()})
	if err != nil {
		return nil, fmt.Errorf("cannot list the models of controller %s: %w", t.controller, err)
	}
	var models []Model
	for _, m := range list.UserModels {
		models = append(models, Model{Controller: t.controller, Owner: strings.TrimPrefix(m.OwnerTag, "user-"), Name: m.Name, UUID: m.UUID})
	}
	slices.SortFunc(models, func(a, b Model) int { return cmp.Compare(a.String(), b.String()) })
	return models, nil
}
