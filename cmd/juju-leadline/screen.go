package main

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/term"

	"leadline/cmd/juju-leadline/model"
)

// screen is what text will be shown on.
type screen struct {
	width  int
	colour bool
}

// plainScreen is a file or a pipe.
func plainScreen() screen { return screen{width: 120} }

func screenOf(w io.Writer, noColor bool) screen {
	s := plainScreen()
	if file, ok := w.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		s.colour = !noColor && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
		if width, _, err := term.GetSize(int(file.Fd())); err == nil && width > 0 {
			s.width = width
		}
	}
	return s
}

// paint gives text the colour that juju status gives a state.
func (s screen) paint(state model.State, text string) string {
	const red, green, yellow, plain = "\x1b[31m", "\x1b[32m", "\x1b[33m", "\x1b[0m"
	switch {
	case !s.colour:
		return text
	case state == model.Active:
		return green + text + plain
	case state == model.Blocked || state == model.Error:
		return red + text + plain
	default:
		return yellow + text + plain
	}
}

// printable keeps what a machine said from steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, text)
}

// count writes "1 unit" and "2 units".
func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// listUnits joins names that are in order, and writes a long run as "worker/0 to worker/19".
func listUnits(units []string) string {
	const longRun = 4
	var parts []string
	for len(units) > 0 {
		run := 1
		for run < len(units) && units[run] == nextUnit(units[run-1]) {
			run++
		}
		if run >= longRun {
			parts = append(parts, units[0]+" to "+units[run-1])
		} else {
			parts = append(parts, units[:run]...)
		}
		units = units[run:]
	}
	return strings.Join(parts, ", ")
}

func nextUnit(unit string) string {
	application, number, _ := strings.Cut(unit, "/")
	n, _ := strconv.Atoi(number) // Juju made the name.
	return application + "/" + strconv.Itoa(n+1)
}

// section returns a titled list of which only the first few lines are worth a screen.
func section(title string, lines []string) string {
	const most = 20
	if len(lines) == 0 {
		return ""
	}
	if len(lines) > most {
		lines = append(lines[:most:most], fmt.Sprintf("and %d more; --format json has all", len(lines)-most))
	}
	return "\n" + title + ":\n  " + printable(strings.Join(lines, "\n  ")) + "\n"
}

func unansweredSection(title string, units []unanswered) string {
	lines := make([]string, len(units))
	for i, unit := range units {
		lines[i] = unit.Error
	}
	return section(title, lines)
}
