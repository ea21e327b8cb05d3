package supervisor

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/canonical/pebble/client"
	"github.com/canonical/x-go/strutil/shlex"
	"go.yaml.in/yaml/v3"

	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
	"leadline/lib/base/loop"
)

const (
	callTimeout   = 10 * time.Second
	changeTimeout = 30 * time.Second
	// backoffLimit is the longest that Pebble waits before it starts a process again.
	backoffLimit = 5 * time.Second
)

// Pebble is the Daemon on a real machine: one Pebble, shared by the machine's
// units, with one layer file for each process.
type Pebble struct{ Paths layout.Paths }

type layer struct {
	Services map[string]layerService `yaml:"services"`
}

type layerService struct {
	Override     string            `yaml:"override"`
	Command      string            `yaml:"command"`
	Startup      string            `yaml:"startup"`
	Environment  map[string]string `yaml:"environment,omitempty"`
	BackoffDelay string            `yaml:"backoff-delay,omitempty"`
	BackoffLimit string            `yaml:"backoff-limit,omitempty"`
}

func (p Pebble) socket() string { return p.Paths.Pebble(".pebble.socket") }

// call bounds a call of Pebble's client, which takes no context.
func call[T any](ctx context.Context, p Pebble, timeout time.Duration, do func(*client.Client) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var none T
	pebble, err := client.New(&client.Config{Socket: p.socket(), DisableKeepAlive: true})
	if err != nil {
		return none, err
	}
	var value T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = do(pebble)
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return none, fmt.Errorf("no answer from Pebble: %w", ctx.Err())
	}
}

// Restart implements Daemon.
func (p Pebble) Restart(ctx context.Context, processes ...Process) error {
	var names []string
	for _, process := range processes {
		if err := p.addLayer(ctx, process.Name, serviceOf(process)); err != nil {
			return err
		}
		if err := p.Keep(process); err != nil {
			return err
		}
		names = append(names, process.Name)
	}
	// Pebble ends the change a second after the start. With no old process to mistake for the new, that need not be awaited.
	fresh := p.all(ctx, Stopped, names)
	return p.change(ctx, (*client.Client).Restart, names, func() bool { return fresh && p.all(ctx, Running, names) })
}

func serviceOf(process Process) layerService {
	return layerService{
		Override: "replace", Startup: "enabled", Command: quote(process.Command), Environment: process.Env,
		BackoffDelay: "1s", BackoffLimit: backoffLimit.String(),
	}
}

// Keep implements Daemon. Pebble keeps added layers in memory only.
func (p Pebble) Keep(process Process) error {
	data, err := yaml.Marshal(layer{Services: map[string]layerService{process.Name: serviceOf(process)}})
	if err != nil {
		return err
	}
	return disk.Write(p.layerFile(process.Name), data, disk.Private)
}

// Layers returns the files from which Pebble starts the unit's programs at boot.
func (p Pebble) Layers() (files []string) {
	for _, name := range names(p.Paths) {
		files = append(files, p.layerFile(name))
	}
	return files
}

// Bounce restarts a running service as it is. One that does not run is left alone.
func (p Pebble) Bounce(ctx context.Context, service string) error {
	if state, err := p.State(ctx, service); err != nil || state != Running {
		return err
	}
	return p.change(ctx, (*client.Client).Restart, []string{service}, func() bool { return false })
}

func (p Pebble) all(ctx context.Context, want State, names []string) bool {
	return !slices.ContainsFunc(names, func(name string) bool {
		state, err := p.State(ctx, name)
		return err != nil || state != want
	})
}

// Stop implements Daemon.
func (p Pebble) Stop(ctx context.Context, names ...string) error {
	if len(names) == 0 {
		return nil
	}
	for _, name := range names {
		if err := disk.Remove(p.layerFile(name)); err != nil {
			return err
		}
		// A service cannot leave a running plan, so it is disabled there.
		if err := p.addLayer(ctx, name, layerService{Override: "replace", Startup: "disabled", Command: "/bin/false"}); err != nil {
			return err
		}
	}
	return p.change(ctx, (*client.Client).Stop, names, func() bool { return false })
}

// Kill implements Daemon.
func (p Pebble) Kill(ctx context.Context, name string) {
	// It fails for a process that has ended already, and the Stop that follows tells of any other trouble.
	_, _ = call(ctx, p, callTimeout, func(c *client.Client) (struct{}, error) {
		return struct{}{}, c.SendSignal(&client.SendSignalOptions{Signal: "SIGKILL", Services: []string{name}})
	})
}

func (p Pebble) addLayer(ctx context.Context, name string, service layerService) error {
	data, err := yaml.Marshal(layer{Services: map[string]layerService{name: service}})
	if err != nil {
		return err
	}
	_, err = call(ctx, p, callTimeout, func(c *client.Client) (struct{}, error) {
		return struct{}{}, c.AddLayer(&client.AddLayerOptions{Combine: true, Label: name, LayerData: data})
	})
	return err
}

// change waits for a start or a stop, or until it has gone far enough. A process that
// exits at once fails the change, which is no error here: State tells of it.
func (p Pebble) change(ctx context.Context, begin func(*client.Client, *client.ServiceOptions) (string, error), names []string, enough func() bool) error {
	id, err := call(ctx, p, callTimeout, func(c *client.Client) (string, error) { return begin(c, &client.ServiceOptions{Names: names}) })
	if err != nil {
		return err
	}
	ended := loop.NewBudget(changeTimeout).Until(ctx, func() bool {
		var change *client.Change
		change, err = call(ctx, p, callTimeout, func(c *client.Client) (*client.Change, error) { return c.Change(id) })
		return err != nil || change.Ready || enough()
	})
	if !ended {
		return fmt.Errorf("cannot start or stop %s: Pebble has not done so after %s", strings.Join(names, ", "), changeTimeout)
	}
	return err
}

// layerFile returns a process's layer, or a free name for it: each needs its own number.
func (p Pebble) layerFile(name string) string {
	if files, _ := filepath.Glob(p.Paths.Pebble("layers", "[0-9][0-9][0-9]-"+name+".yaml")); len(files) > 0 {
		return files[0]
	}
	for number := 1; ; number++ {
		prefix := p.Paths.Pebble("layers", fmt.Sprintf("%03d-", number))
		if taken, _ := filepath.Glob(prefix + "*"); len(taken) == 0 {
			return prefix + name + ".yaml"
		}
	}
}

// quote joins words so that Pebble, which splits like a shell, gets them back as they are.
func quote(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + strings.ReplaceAll(word, "'", `'"'"'`) + "'"
	}
	return strings.Join(quoted, " ")
}

func (p Pebble) info(ctx context.Context, name string) ([]*client.ServiceInfo, error) {
	return call(ctx, p, callTimeout, func(c *client.Client) ([]*client.ServiceInfo, error) {
		return c.Services(&client.ServicesOptions{Names: []string{name}})
	})
}

// Started implements Daemon.
func (p Pebble) Started(ctx context.Context, name string) (Process, time.Time, error) {
	services, err := p.info(ctx, name)
	if err != nil || len(services) == 0 || services[0].Current != client.StatusActive {
		return Process{}, time.Time{}, err
	}
	data, err := call(ctx, p, callTimeout, func(c *client.Client) ([]byte, error) { return c.PlanBytes(&client.PlanOptions{}) })
	if err != nil {
		return Process{}, time.Time{}, err
	}
	var plan layer
	if err := yaml.Unmarshal(data, &plan); err != nil {
		return Process{}, time.Time{}, fmt.Errorf("cannot read Pebble's plan: %w", err)
	}
	service := plan.Services[name]
	command, err := shlex.Split(service.Command)
	return Process{Name: name, Command: command, Env: service.Environment}, services[0].CurrentSince, err
}

// State implements Daemon.
func (p Pebble) State(ctx context.Context, name string) (State, error) {
	services, err := p.info(ctx, name)
	switch {
	case err != nil || len(services) == 0:
		return Stopped, err
	case services[0].Current == client.StatusInactive:
		return Stopped, nil
	case services[0].Current == client.StatusActive:
		return Running, nil
	case services[0].Current == client.StatusBackoff && time.Since(services[0].CurrentSince) > 2*backoffLimit:
		return Stopped, nil // Pebble never tries again once it has failed to run the program's file.
	default:
		return Exited, nil
	}
}

// Check implements Daemon.
func (Pebble) Check(ctx context.Context, health Health) error { return health.Check(ctx) }
