//go:build scenario && soak

package scenarios

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"leadline/cmd/juju-leadline/model"
	"leadline/tests/oracle"
	"leadline/tests/saboteur"
)

// class is what came of a seed.
type class string

const (
	harmless    class = "harmless"
	repaired    class = "repaired"
	named       class = "named"
	unexplained class = "seen but unexplained"
	missed      class = "missed"
	falseBlock  class = "false block"
	// notCaused is the saboteur's own failure.
	notCaused class = "not caused"
)

const (
	// leastStay is how long a damage that breaks nothing stays, so that the charm's checks meet it.
	leastStay = 20 * time.Second
	// oracleTime is what the oracle itself may take to see that all works again.
	oracleTime = 15 * time.Second
)

// stuck counts a failed hook as a block.
func stuck(unit model.Unit) bool { return unit.State == model.Blocked || unit.State == model.Error }

type verdict struct {
	class class
	// took is the time until the status said it or all worked again, and otherwise until the verdict.
	took time.Duration
	// status is the one that decided, and failure the oracle's last.
	status  string
	failure error
}

// sighting is a status that tells of the damage.
type sighting struct {
	unit  model.Unit
	after time.Duration
}

// telling returns the unit that best tells of the damage: a blocked one, then one that waits, then one with a note about it.
func (b *bout) telling(damage saboteur.Damage, before []model.Unit) (model.Unit, bool) {
	units := b.units()
	for _, tells := range []func(model.Unit) bool{
		func(unit model.Unit) bool { return stuck(unit) && unit.Name == b.on.unit },
		stuck,
		func(unit model.Unit) bool { return unit.State == model.Waiting || unit.State == model.Maintenance },
		func(unit model.Unit) bool {
			return unit.State == model.Active && slices.ContainsFunc(damage.About, func(word string) bool {
				said := func(old model.Unit) bool { return old.Name == unit.Name && strings.Contains(old.Message, word) }
				return strings.Contains(unit.Message, word) && !slices.ContainsFunc(before, said)
			})
		},
	} {
		if at := slices.IndexFunc(units, tells); at >= 0 {
			return units[at], true
		}
	}
	return model.Unit{}, false
}

// judge asks the oracle again and again while it watches the status, until the class is certain.
func (b *bout) judge(ctx context.Context, damage saboteur.Damage, before []model.Unit, repairs int) (v verdict) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	began := time.Now()
	answers := make(chan error, 1)
	left, asked, asking := b.steps, began, false
	ask := func() {
		if len(left) == 0 {
			left = b.steps
		}
		asked, asking = time.Now(), true
		go func() {
			var err error
			left, err = b.ask(ctx, left)
			answers <- err
		}()
	}
	var seen *sighting
	var worksSince time.Duration
	var failing, askedAgain bool
	decide := func(of class) verdict {
		v.class, v.took = of, time.Since(began)
		unit, _ := b.latest.Load().Unit(b.on.unit)
		switch {
		case of == repaired && v.failure != nil:
			v.took = worksSince
		case seen != nil:
			unit, v.took = seen.unit, seen.after
		}
		v.status = unit.String()
		return v
	}

	ask()
	for tick := time.Tick(time.Second / 2); ; {
		select {
		case <-ctx.Done():
			return decide(notCaused)
		case <-tick:
		case err := <-answers:
			if asking, failing = false, err != nil; failing {
				v.failure = err
			} else {
				worksSince = time.Since(began)
				failing = v.failure != nil && worksSince > promised+oracleTime
			}
		}
		unit, tells := b.telling(damage, before)
		switch elapsed := time.Since(began); {
		case elapsed > promised:
		case !tells:
			seen = nil
		case seen == nil || seen.unit.State != unit.State:
			seen = &sighting{unit, elapsed}
		default:
			seen.unit = unit
		}
		if asking {
			continue
		}

		blocked := seen != nil && stuck(seen.unit)
		// Only an answer to a question that was put after a block says whether the block is right.
		confirmed := blocked && asked.Sub(began) > seen.after
		switch over := time.Since(began) > promised; {
		case failing && seen != nil && (blocked || over):
			return decide(b.explained(ctx, seen.unit))
		case failing && over:
			return decide(missed)
		case failing:
			ask()
		case v.failure != nil:
			return decide(repaired)
		case blocked && !confirmed:
			ask()
		case !blocked && time.Since(began) < leastStay:
		case !blocked && !askedAgain:
			// Some damages bite only once a cache has run out.
			left, askedAgain = map[string][]oracle.Step{b.on.name: oracle.Standing()}, true
			ask()
		default:
			now, err := b.repairs(ctx)
			switch {
			case err == nil && now > repairs:
				return decide(repaired)
			case blocked:
				return decide(falseBlock)
			}
			return decide(harmless)
		}
	}
}

// explained tells a cause from a failed step that only quotes its own error.
func (b *bout) explained(ctx context.Context, unit model.Unit) class {
	switch unit.State {
	case model.Active:
		return named
	case model.Error:
		return unexplained
	}
	ctx, cancel := context.WithTimeout(ctx, promised)
	defer cancel()
	var outcome struct{ Cause struct{ Code string } }
	result, err := b.model.RunAction(ctx, unit.Name, "explain", model.Params{"full": true})
	if err == nil {
		err = result.Decode("json", &outcome)
	}
	if err != nil {
		b.t.Logf("explain on %s: %v", unit.Name, err)
	}
	symptoms := []string{
		"", "pods-failing", "cluster-failing", "pods-unreached", "pod-egress", "pod-network", "services-stale", "dns-failing", "claim-pending", "logs-failing",
		"program-starting", "program-silent", "node-not-ready", "api-not-ready", "dns-unavailable", "probing", "unexpected-error",
	}
	if slices.Contains(symptoms, outcome.Cause.Code) {
		return unexplained
	}
	return named
}

// lookBack revises a harmless seed once it is mended: Juju's history has the
// blocks that came late or were brief, and a repair's Event may have come late too.
func (b *bout) lookBack(ctx context.Context, v verdict, since time.Time, repairs int) verdict {
	if now, err := b.repairs(ctx); err == nil && now > repairs {
		v.class = repaired
		return v
	}
	for _, unit := range b.units() {
		var history []struct {
			Status, Message string
			Since           time.Time
		}
		log, err := b.tryExec("", "juju", "show-status-log", unit.Name, "--type=workload", "-n", "20", "--format=json")
		if err == nil {
			err = json.Unmarshal([]byte(log), &history)
		}
		if err != nil {
			b.t.Errorf("cannot read the history of %s: %v", unit.Name, err)
		}
		for _, entry := range history {
			if entry.Status == string(model.Blocked) && entry.Since.After(since) {
				v.class, v.took, v.status = falseBlock, entry.Since.Sub(since), fmt.Sprintf("%s was blocked: %s", unit.Name, entry.Message)
			}
		}
	}
	return v
}
