// Package matrix lays the probes of all units out as one grid for each port.
package matrix

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"leadline/cmd/juju-leadline/model"
	"leadline/lib/agent/agentapi"
	"leadline/lib/machine/probe"
)

// Matrix holds one probe for each port, sender and receiver, in that order.
type Matrix []agentapi.Probe

// New makes a matrix of probes. Where both ends report on one path, a failure counts.
func New(probes []agentapi.Probe) Matrix {
	failed := slices.DeleteFunc(slices.Clone(probes), passed)
	sorted := append(append(Matrix{}, failed...), probes...)
	slices.SortStableFunc(sorted, comparePaths)
	return slices.CompactFunc(sorted, func(a, b agentapi.Probe) bool { return comparePaths(a, b) == 0 })
}

// passed reports whether a probe got through.
func passed(p agentapi.Probe) bool { return p.Result == probe.OK.String() }

// Failures returns the probes that did not get through.
func (m Matrix) Failures() []agentapi.Probe { return slices.DeleteFunc(slices.Clone(m), passed) }

func comparePaths(a, b agentapi.Probe) int {
	return cmp.Or(model.CompareNames(a.Port, b.Port), model.CompareNames(a.From, b.From), model.CompareNames(a.To, b.To))
}

// Paint may colour a result. It must not change how wide the text looks.
type Paint func(text string, passed bool) string

// Draw returns the grids, a sender to a row and a receiver to a column. One that
// would be wider than width has a mark for each result and numbers for its columns.
func (m Matrix) Draw(width int, paint Paint) string {
	var grids []string
	for len(m) > 0 {
		end := slices.IndexFunc(m, func(p agentapi.Probe) bool { return p.Port != m[0].Port })
		if end < 0 {
			end = len(m)
		}
		g := newGrid(m[:end], paint)
		if rows := g.inWords(); rows.width(wordGap) <= width {
			grids = append(grids, rows.draw(wordGap))
		} else {
			grids = append(grids, g.inMarks().draw(markGap)+g.legend())
		}
		m = m[end:]
	}
	return strings.Join(grids, "\n")
}

const (
	wordGap, markGap = 2, 1
	untried          = "-"
)

type path struct{ from, to string }

// grid is the probes of one port.
type grid struct {
	port     string
	from, to []string
	probes   map[path]agentapi.Probe
	paint    Paint
}

func newGrid(probes []agentapi.Probe, paint Paint) grid {
	g := grid{port: probes[0].Port, probes: map[path]agentapi.Probe{}, paint: paint}
	for _, p := range probes {
		g.from, g.to = append(g.from, p.From), append(g.to, p.To)
		g.probes[path{p.From, p.To}] = p
	}
	slices.SortFunc(g.to, model.CompareNames)
	g.from, g.to = slices.Compact(g.from), slices.Compact(g.to)
	return g
}

func (g grid) inWords() table {
	return g.table(func(_ int, unit string) string { return unit }, func(p agentapi.Probe) string { return p.Result })
}

func (g grid) inMarks() table {
	return g.table(func(column int, _ string) string { return strconv.Itoa(column + 1) }, func(p agentapi.Probe) string {
		if passed(p) {
			return "."
		}
		return "X"
	})
}

func (g grid) table(heading func(column int, unit string) string, result func(agentapi.Probe) string) table {
	header := []cell{{text: g.port + " from \\ to"}}
	for column, to := range g.to {
		header = append(header, cell{text: heading(column, to)})
	}
	rows := table{header}
	for _, from := range g.from {
		row := []cell{{text: from}}
		for _, to := range g.to {
			if p, tried := g.probes[path{from, to}]; tried {
				row = append(row, cell{text: result(p), painted: g.paint(result(p), passed(p))})
			} else {
				row = append(row, cell{text: untried})
			}
		}
		rows = append(rows, row)
	}
	return rows
}

// legend explains the marks, and names the columns with a line for each application.
func (g grid) legend() string {
	text := ". passes, X fails, " + untried + " not probed; columns:"
	previous := ""
	for column, unit := range g.to {
		application, number, _ := strings.Cut(unit, "/")
		if application != previous {
			text += "\n  " + application + ":"
		}
		text, previous = text+" "+strconv.Itoa(column+1)+"=/"+number, application
	}
	return text + "\n"
}
