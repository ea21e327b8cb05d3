package main

import (
	"fmt"
	"io"
	"time"

	"leadline/cmd/juju-leadline/model"
)

// calmPeriod is how long all units must stay active. A change that was made just
// before the wait has reached its hook by then.
const calmPeriod = 3 * time.Second

// gaveUp is the error of a wait that saw the model, and saw it not settle.
type gaveUp string

func (g gaveUp) Error() string { return string(g) }

// progress tells of each change in a model, and judges when waiting is over.
type progress struct {
	out        io.Writer
	screen     screen
	stuckLimit time.Duration
	began      time.Time
	// shown is each unit as it was last told of.
	shown map[string]model.Unit
	// stuckSince goes by this machine's clock and from the start of the wait, so
	// that a unit has time to notice a fix that was made just before.
	stuckSince  map[string]time.Time
	activeSince time.Time
}

func (p *progress) say(format string, args ...any) {
	fmt.Fprintf(p.out, "%4.0fs  %s\n", time.Since(p.began).Seconds(), fmt.Sprintf(format, args...))
}

// observe takes the next status. The error is a gaveUp.
func (p *progress) observe(c cluster) (settled bool, err error) {
	units, now := c.units(), time.Now()
	active, idle := 0, true
	for _, unit := range units {
		if unit.State == model.Active {
			active++
		}
		idle = idle && unit.Agent == model.Idle
	}

	stuckSince := map[string]time.Time{}
	for _, unit := range units {
		if last := p.shown[unit.Name]; last.State != unit.State || last.Message != unit.Message {
			p.shown[unit.Name] = unit
			p.say("%d/%d  %s %s  %s", active, len(units), unit.Name, p.screen.paint(unit.State, string(unit.State)), printable(unit.Message))
		}
		plight := plightOf(unit, c.status)
		if plight == "" {
			continue
		}
		since, known := p.stuckSince[unit.Name]
		if !known {
			since = now
		}
		stuckSince[unit.Name] = since
		if err == nil && now.Sub(since) >= p.stuckLimit {
			err = gaveUp(fmt.Sprintf("%s has been %s for %s", unit.Name, plight, p.stuckLimit))
		}
	}
	p.stuckSince = stuckSince

	if active == 0 || active < len(units) {
		p.activeSince = time.Time{}
		return false, err
	}
	if p.activeSince.IsZero() {
		p.activeSince = now
	}
	return idle && now.Sub(p.activeSince) >= calmPeriod, err
}

// plightOf says how a unit needs a person, or returns "" if it may get on by itself.
func plightOf(unit model.Unit, status model.Status) string {
	switch machine, _ := status.Machine(unit.Machine); {
	case machine.Failure != "":
		return "without a machine"
	case unit.State == model.Blocked:
		return "blocked"
	case unit.State == model.Error:
		return "in error"
	default:
		return ""
	}
}
