package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/juju/cmd/v3"

	"leadline/cmd/juju-leadline/model"
	"leadline/lib/base/display"
	"leadline/lib/base/inventory"
)

func inventoryCommand(t *target) cmd.Command {
	return &inquiry[stock]{target: t, ask: cluster.takeStock, info: cmd.Info{
		Name:    "inventory",
		Purpose: "List every certificate, key and program.",
		Doc: `Runs the action inventory on every unit. It lists each certificate and key
with its issuer and end date, and each program's version. The exit code is 1
if a unit does not answer, or a certificate ends soon.`,
	}}
}

// stock is the report of inventory.
type stock struct {
	Model      model.Model  `json:"model"`
	Units      []unitStock  `json:"units"`
	Unanswered []unanswered `json:"unanswered,omitempty"`
	now        time.Time
}

type unitStock struct {
	Unit string `json:"unit"`
	inventory.Inventory
}

func (c cluster) takeStock(ctx context.Context, limit time.Duration) stock {
	units := c.units()
	answers := c.ask(ctx, units, "inventory", nil, limit)
	s := stock{Model: c.Model(), now: time.Now()}
	for _, unit := range units {
		if found, err := decode[inventory.Inventory](answers[unit.Name]); err != nil {
			s.Unanswered = append(s.Unanswered, unanswered{Unit: unit.Name, Error: err.Error()})
		} else {
			s.Units = append(s.Units, unitStock{unit.Name, found})
		}
	}
	return s
}

func (s stock) allWell() bool {
	return len(s.Units) > 0 && len(s.Unanswered) == 0 && len(s.endingSoon()) == 0
}

// held is one thing, with the units that have it.
type held[T comparable] struct {
	thing T
	units []string
}

// gather lists once what several units have, such as a CA.
func gather[T comparable](units []unitStock, of func(unitStock) []T) (all []held[T]) {
	places := map[T]int{}
	for _, unit := range units {
		for _, thing := range of(unit) {
			if _, seen := places[thing]; !seen {
				places[thing], all = len(all), append(all, held[T]{thing: thing})
			}
			all[places[thing]].units = append(all[places[thing]].units, unit.Unit)
		}
	}
	return all
}

func (s stock) items() []held[inventory.Item] {
	items := gather(s.Units, func(u unitStock) []inventory.Item { return u.Items })
	slices.SortStableFunc(items, func(a, b held[inventory.Item]) int { return inventory.ByEnd(a.thing, b.thing) })
	return items
}

func (s stock) endingSoon() (lines []string) {
	for _, item := range s.items() {
		if item.thing.EndsSoon(s.now) {
			lines = append(lines, fmt.Sprintf("%s of %s, on %s", item.thing.Name, item.thing.Subject, item.thing.Ends.Format(time.DateOnly)))
		}
	}
	return lines
}

func (s stock) text(screen) string {
	items := display.Table{append([]string{"UNIT"}, inventory.Columns()...)}
	for _, item := range s.items() {
		items.Add(append([]string{display.Few(item.units)}, item.thing.Cells()...)...)
	}
	programs := display.Table{{"UNIT", "PROGRAM", "VERSION"}}
	for _, program := range gather(s.Units, func(u unitStock) []inventory.Program { return u.Programs }) {
		programs.Add(display.Few(program.units), program.thing.Name, program.thing.Version)
	}
	return printable(fmt.Sprintf("Model %s: %s answered.\n\n%s\n%s", s.Model, count(len(s.Units), "unit"), items.String(), programs.String())) +
		section("Ending soon", s.endingSoon()) + unansweredSection("Missing", s.Unanswered)
}
