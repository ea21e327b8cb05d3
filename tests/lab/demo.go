package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"time"

	"leadline/cmd/juju-leadline/model"
)

const (
	// A bundle's units are rightly blocked for a moment, until their relations and resources arrive.
	demoStall = time.Minute
	demoLimit = 10 * time.Minute
)

const demoEpilogue = `
The cluster is up. Next, cut the machines off from each other, and see what it says:

  build/lab fault internal-traffic
  watch build/lab exec juju status
  build/lab exec juju-leadline why
  build/lab heal

Or look around:

  build/lab exec kubectl get pods --all-namespaces
  build/lab shell 1
  build/lab fault --list
  build/lab down
`

// Demo resets the lab, deploys the core bundle, and shows on out that the cluster works.
func (l *Lab) Demo(ctx context.Context, out io.Writer) error {
	if err := l.Up(ctx, 2); err != nil {
		return err
	}
	if err := l.show(ctx, out, "juju", "deploy", "./bundles/kubernetes-core.yaml", "--map-machines=existing"); err != nil {
		return err
	}
	if err := l.follow(ctx, out, model.Status.Settled); err != nil {
		return fmt.Errorf("%w\nThe lab is still up: see build/lab exec juju status", err)
	}
	if _, err := l.Kubeconfig(ctx); err != nil {
		return err
	}
	if err := l.show(ctx, out, "kubectl", "wait", "--for=condition=Ready", "nodes", "--all", "--timeout=2m"); err != nil {
		return err
	}
	if err := l.show(ctx, out, "kubectl", "get", "nodes"); err != nil {
		return err
	}
	if err := l.smokeTest(ctx, out); err != nil {
		return err
	}
	if err := l.show(ctx, out, "juju", "status"); err != nil {
		return err
	}
	fmt.Fprint(out, demoEpilogue)
	return nil
}

// show runs a command in the checkout, printing it as the user could type it.
func (l *Lab) show(ctx context.Context, out io.Writer, name string, args ...string) error {
	ctx, cancel := context.WithTimeout(ctx, demoLimit)
	defer cancel()
	fmt.Fprintf(out, "\n$ build/lab exec %s %s\n", name, strings.Join(args, " "))
	cmd := l.Command(ctx, name, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = filepath.Dir(l.build), out, out
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("cannot run %s %s: %w", name, args[0], err)
	}
	return nil
}

// follow prints each change of status until the model is as wanted.
func (l *Lab) follow(ctx context.Context, out io.Writer, wanted func(model.Status) bool) error {
	ctx, cancel := context.WithTimeoutCause(ctx, demoLimit, fmt.Errorf("the units have not settled after %s", demoLimit))
	defer cancel()
	client, err := l.Connect(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	fmt.Fprintln(out)
	progress := newProgress(out, time.Now())
	for status, err := range client.Watch(ctx) {
		if err != nil {
			return err
		}
		if err := progress.observe(status, time.Now()); err != nil {
			return err
		}
		if wanted(status) {
			break
		}
	}
	return nil
}

// progress reports what changes from one status to the next.
type progress struct {
	out     io.Writer
	began   time.Time
	changed time.Time
	shown   map[string]string
}

func newProgress(out io.Writer, now time.Time) *progress {
	return &progress{out: out, began: now, changed: now, shown: map[string]string{}}
}

// observe fails on a hook error, or when a unit is blocked and no unit has changed for demoStall.
func (p *progress) observe(status model.Status, now time.Time) error {
	var blocked []error
	for _, unit := range status.Units() {
		if line := unit.String(); p.shown[unit.Name] != line {
			p.shown[unit.Name], p.changed = line, now
			fmt.Fprintf(p.out, "%4.0f s  %s\n", now.Sub(p.began).Seconds(), line)
		}
		switch unit.State {
		case model.Error:
			return errors.New(unit.String())
		case model.Blocked:
			blocked = append(blocked, errors.New(unit.String()))
		}
	}
	if now.Sub(p.changed) < demoStall {
		return nil
	}
	return errors.Join(blocked...)
}

// smokeTest uses the API, which tells plainly whether the action failed.
func (l *Lab) smokeTest(ctx context.Context, out io.Writer) error {
	const unit, action = "kubernetes-master/leader", "smoke-test"
	fmt.Fprintf(out, "\n$ build/lab exec juju run %s %s\n", unit, action)
	client, err := l.Connect(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	result, err := client.RunAction(ctx, unit, action, nil)
	fmt.Fprint(out, result)
	return err
}
