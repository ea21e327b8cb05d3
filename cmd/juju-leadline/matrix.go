package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/juju/cmd/v3"

	"leadline/cmd/juju-leadline/matrix"
	"leadline/cmd/juju-leadline/model"
	"leadline/lib/agent/agentapi"
	"leadline/lib/base/layout"
)

func matrixCommand(t *target) cmd.Command {
	return &inquiry[survey]{target: t, ask: cluster.survey, info: cmd.Info{
		Name:    "matrix",
		Purpose: "Show who reaches whom on which port.",
		Doc: `Runs the action check-network on every master, worker and etcd unit, and
draws one grid for each port. The exit code is 1 unless every unit answers
and every probe passes.`,
	}}
}

// survey is the report of matrix.
type survey struct {
	Model      model.Model   `json:"model"`
	Probes     matrix.Matrix `json:"probes"`
	Unanswered []unanswered  `json:"unanswered,omitempty"`
}

func (c cluster) survey(ctx context.Context, limit time.Duration) survey {
	units := slices.DeleteFunc(c.units(), func(unit model.Unit) bool { return unit.Charm == layout.Integrator.Charm() })
	answers := c.ask(ctx, units, "check-network", nil, limit)
	s := survey{Model: c.Model()}
	var probes []agentapi.Probe
	for _, unit := range units {
		seen, err := decode[[]agentapi.Probe](answers[unit.Name])
		if err != nil {
			s.Unanswered = append(s.Unanswered, unanswered{Unit: unit.Name, Error: err.Error()})
		}
		probes = append(probes, seen...)
	}
	s.Probes = matrix.New(probes)
	return s
}

func (s survey) allWell() bool {
	return len(s.Probes) > 0 && len(s.Probes.Failures()) == 0 && len(s.Unanswered) == 0
}

func (s survey) text(on screen) string {
	missing := unansweredSection("Missing", s.Unanswered)
	if len(s.Probes) == 0 {
		return fmt.Sprintf("Model %s: no unit reported a probe; see juju-leadline why.\n", s.Model) + missing
	}
	var failures []string
	for _, p := range s.Probes.Failures() {
		failures = append(failures, strings.TrimSuffix(fmt.Sprintf("%s from %s to %s %s: %s: %s", p.Port, p.From, p.To, p.Addr, p.Result, p.Detail), ": "))
	}
	grids := s.Probes.Draw(on.width, func(text string, passed bool) string {
		if passed {
			return on.paint(model.Active, text)
		}
		return on.paint(model.Blocked, text)
	})
	return fmt.Sprintf("Model %s: %d of %s passed.\n\n", s.Model, len(s.Probes)-len(failures), count(len(s.Probes), "probe")) +
		grids + section("Failed", failures) + missing
}
