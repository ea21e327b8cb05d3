//go:build scenario

package scenarios

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"leadline/cmd/juju-leadline/model"
)

const (
	// settleLimit is generous: it catches a cluster that is stuck, not one that is slow.
	settleLimit = 5 * time.Minute
	// Juju shows a hook that lost power as failed, until it tries it again.
	retryGrace   = 30 * time.Second
	pollInterval = 500 * time.Millisecond
)

// condition returns nil if it is met, or else what it found instead.
type condition func(model.Status) error

// unitIs is met when the unit, or "APPLICATION/leader", is in this state with all these substrings in its message.
func unitIs(name string, state model.State, substrings ...string) condition {
	return func(status model.Status) error {
		unit, ok := status.Unit(name)
		if !ok {
			return fmt.Errorf("there is no unit %s", name)
		}
		if unit.State != state || slices.ContainsFunc(substrings, func(s string) bool { return !strings.Contains(unit.Message, s) }) {
			return errors.New(unit.String())
		}
		return nil
	}
}

// active is met when the units are active; with none named, all units.
func active(units ...string) condition {
	return func(status model.Status) error {
		names := units
		if len(names) == 0 {
			for _, unit := range status.Units() {
				names = append(names, unit.Name)
			}
		}
		if len(names) == 0 {
			return errors.New("the model has no units")
		}
		var others []error
		for _, name := range names {
			others = append(others, unitIs(name, model.Active)(status))
		}
		return errors.Join(others...)
	}
}

func (c *cluster) connect(ctx context.Context) (client *model.Client, err error) {
	if c.client == nil {
		c.client, err = suite.site.Connect(ctx)
	}
	return c.client, err
}

func (c *cluster) disconnect() {
	if c.client != nil {
		_ = c.client.Close() // it may be broken already
		c.client = nil
	}
}

// tryStatus drops a connection that fails, so that scenarios outlive a reboot of the controller.
func (c *cluster) tryStatus(ctx context.Context) (model.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	client, err := c.connect(ctx)
	if err != nil {
		return model.Status{}, err
	}
	status, err := client.Status(ctx)
	if err != nil {
		c.disconnect()
	}
	return status, err
}

func (c *cluster) status() model.Status {
	c.t.Helper()
	status, err := c.tryStatus(c.t.Context())
	c.must(err)
	return status
}

// unit returns the status of a unit, or of "APPLICATION/leader".
func (c *cluster) unit(name string) model.Unit {
	c.t.Helper()
	unit, ok := c.status().Unit(name)
	if !ok {
		c.t.Fatalf("there is no unit %s", name)
	}
	return unit
}

// observe hands each new status to visit, until visit returns false or the
// time is up. No scenario expects a hook error, so one fails it at once.
func (c *cluster) observe(limit time.Duration, visit func(model.Status, error) bool) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), limit)
	defer cancel()
	var watched *model.Client
	var changed <-chan struct{}
	for ctx.Err() == nil {
		status, err := c.tryStatus(c.t.Context())
		for _, unit := range status.Units() {
			if unit.State == model.Error && (!c.hooksMayDie || time.Since(unit.Since) > retryGrace) {
				c.t.Fatal(unit)
			}
		}
		if !visit(status, err) {
			return
		}
		if c.client != nil && c.client != watched {
			watched, changed = c.client, c.client.Changes(ctx)
		}
		// A status is costly, and the controller shares its processors with the cluster under test.
		rested := time.After(pollInterval / 2)
		select {
		case <-changed:
		case <-time.After(pollInterval):
		case <-ctx.Done():
		}
		<-rested
	}
}

// waitFor waits until the model meets a condition, and returns how long that took.
func (c *cluster) waitFor(what string, within time.Duration, want condition) time.Duration {
	c.t.Helper()
	began := time.Now()
	var found error
	c.observe(within, func(status model.Status, err error) bool {
		if found = err; err == nil {
			found = want(status)
		}
		return found != nil
	})
	if found != nil {
		c.t.Fatalf("want %s within %s, got:\n%v", what, within, found)
	}
	return c.logTook(began, what)
}

// waitActive waits until every unit is active and no hook is running.
func (c *cluster) waitActive() time.Duration {
	c.t.Helper()
	return c.waitFor("all units active and idle", settleLimit, func(status model.Status) error {
		problems := []error{active()(status)}
		for _, unit := range status.Units() {
			if unit.Agent != model.Idle {
				problems = append(problems, fmt.Errorf("%s is %s: %s", unit.Name, unit.Agent, unit.AgentMessage))
			}
		}
		return errors.Join(problems...)
	})
}

// waitStatus waits until a unit is in this state with all these substrings in its message, and returns it.
func (c *cluster) waitStatus(name string, state model.State, within time.Duration, substrings ...string) (unit model.Unit) {
	c.t.Helper()
	c.waitFor(fmt.Sprintf("%s %s %q", name, state, substrings), within, func(status model.Status) error {
		unit, _ = status.Unit(name)
		return unitIs(name, state, substrings...)(status)
	})
	c.t.Log(unit)
	return unit
}

// eventually waits until check, which may look at anything, returns nil.
func (c *cluster) eventually(what string, within time.Duration, check func() error) time.Duration {
	c.t.Helper()
	if !c.controllerOff {
		return c.waitFor(what, within, func(model.Status) error { return check() })
	}
	began := time.Now()
	for err := check(); err != nil; err = check() {
		if time.Since(began) > within {
			c.t.Fatalf("want %s within %s, got:\n%v", what, within, err)
		}
		<-time.After(pollInterval)
	}
	return c.logTook(began, what)
}

// holds fails the scenario if the model stops meeting a condition at any time in the period.
func (c *cluster) holds(period time.Duration, want condition) {
	c.t.Helper()
	began := time.Now()
	var found error
	c.observe(period, func(status model.Status, err error) bool {
		if found = err; err == nil {
			found = want(status)
		}
		return found == nil
	})
	if found != nil {
		c.t.Fatalf("want no change for %s, but after %.1f s:\n%v", period, time.Since(began).Seconds(), found)
	}
	c.logTook(began, "no change")
}

func (c *cluster) logTook(began time.Time, what string) time.Duration {
	c.t.Helper()
	took := time.Since(began)
	c.t.Logf("%5.1f s: %s", took.Seconds(), what)
	return took
}
