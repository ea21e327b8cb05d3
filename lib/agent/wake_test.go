package agent

import (
	"context"
	"errors"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/layout"
	"leadline/lib/base/loop"
	"leadline/lib/base/stored"
)

// charm is what a waker wakes, under synctest's clock.
type charm struct {
	t      *testing.T
	paths  layout.Paths
	report loop.Guarded[agentapi.Report]
	// hook, if set, is what the next wakes do.
	hook  loop.Guarded[func() error]
	wakes loop.Guarded[[]time.Time]
	asked loop.Guarded[time.Time]
}

func withWaker(t *testing.T, test func(*charm)) {
	synctest.Test(t, func(t *testing.T) {
		c := &charm{t: t, paths: layout.Paths{Root: t.TempDir(), Role: layout.Worker}}
		go (&waker{paths: c.paths, report: c.report.Get, asked: c.asked.Get, wake: func(context.Context) error {
			c.wakes.Set(append(c.wakes.Get(), time.Now()))
			if hook := c.hook.Get(); hook != nil {
				return hook()
			}
			return nil
		}}).run(t.Context())
		synctest.Wait()
		test(c)
	})
}

func (c *charm) leave(verdict agentapi.Verdict) {
	if err := errors.Join(stored.Save(c.paths.Verdict(), verdict), os.Chtimes(c.paths.Verdict(), time.Now(), time.Now())); err != nil {
		c.t.Error(err)
	}
}

// during lets time pass, and returns how long after the one before each wake came.
func (c *charm) during(d time.Duration) (pauses []time.Duration) {
	last := time.Now()
	c.wakes.Set(nil)
	time.Sleep(d)
	synctest.Wait()
	for _, at := range c.wakes.Get() {
		pauses, last = append(pauses, at.Sub(last)), at
	}
	return pauses
}

func (c *charm) wantWakes(d time.Duration, want int) {
	c.t.Helper()
	if got := c.during(d); len(got) != want {
		c.t.Fatalf("in %s it was woken after %v, want %d wakes", d, got, want)
	}
}

func TestWakerWakesOnceForEachChange(t *testing.T) {
	withWaker(t, func(c *charm) {
		c.leave(agentapi.Verdict{})
		c.wantWakes(time.Minute, 0)
		for _, healthy := range []bool{true, false} {
			c.report.Set(agentapi.Report{Healthy: map[string]bool{"kubelet": healthy}})
			c.wantWakes(lookInterval, 1)
			c.wantWakes(time.Minute, 0)
		}
	})
}

func TestRetriesThinOutAndStartAfreshWithANewVerdict(t *testing.T) {
	withWaker(t, func(c *charm) {
		for _, version := range []string{"one", "another"} {
			c.leave(agentapi.Verdict{Retry: true, Version: version})
			pauses := c.during(3 * time.Minute)
			if pauses[0] != leastRetry || pauses[len(pauses)-1] != mostRetry || !slices.IsSorted(pauses) {
				c.t.Errorf("the pauses are %v", pauses)
			}
		}
		c.leave(agentapi.Verdict{})
		c.wantWakes(time.Minute, 0)
	})
}

func TestJujusOwnHooksPutOffARetry(t *testing.T) {
	withWaker(t, func(c *charm) {
		c.leave(agentapi.Verdict{Retry: true})
		for range 10 {
			c.asked.Set(time.Now())
			c.wantWakes(lookInterval, 0)
		}
		c.wantWakes(5*time.Second, 1)
	})
}

func TestWakerKeepsAnAppointment(t *testing.T) {
	withWaker(t, func(c *charm) {
		c.leave(agentapi.Verdict{WakeAt: time.Now().Add(time.Minute)})
		c.wantWakes(time.Minute, 0)
		c.wantWakes(lookInterval, 1)
		// A charm that leaves the old date in place is not woken without rest.
		c.wantWakes(2*mostRetry, 2)
	})
}

func TestChangeIsKeptUntilTheControllerIsBack(t *testing.T) {
	withWaker(t, func(c *charm) {
		c.hook.Set(func() error { return errors.New("no controller") })
		c.report.Set(agentapi.Report{Node: agentapi.NodeReport{Ready: true}})
		c.wantWakes(2*mostRetry, 4)
		c.hook.Set(nil)
		c.wantWakes(time.Minute, 1)
	})
}

// A hook leaves its verdict before Juju commits its relation data.
func TestHookThatDiesAfterItsVerdictRunsAgain(t *testing.T) {
	withWaker(t, func(c *charm) {
		c.hook.Set(func() error {
			c.leave(agentapi.Verdict{})
			c.hook.Set(nil)
			return errors.New("killed")
		})
		c.leave(agentapi.Verdict{Retry: true})
		c.wantWakes(time.Minute, 2)
	})
}
