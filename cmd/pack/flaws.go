package main

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

// flaw is an advisory whose code a program can reach.
type flaw struct {
	id, summary     string
	module, version string
	// fixed is the first version without the flaw, if there is one.
	fixed string
}

func (f flaw) String() string {
	fix := "no fix"
	if f.fixed != "" {
		fix = "fixed in " + f.fixed
	}
	return fmt.Sprintf("%s in %s %s, %s: %s", f.id, f.module, f.version, fix, f.summary)
}

// location says in which packages flaws lie whose advisories name only a module.
// govulncheck takes any call into that module for such a flaw.
type location struct {
	Advisories []string `json:"advisories"`
	// Packages may end in "/...", as for the go command.
	Packages []string `json:"packages"`
}

func readLocations(path string) ([]location, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var locations []location
	if err := yaml.UnmarshalStrict(data, &locations); err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", path, err)
	}
	for _, l := range locations {
		if len(l.Packages) == 0 {
			return nil, fmt.Errorf("cannot read %s: it names no packages for %s", path, strings.Join(l.Advisories, ", "))
		}
	}
	return locations, nil
}

// clears reports whether the advisory's flaw is known to lie outside a package.
func (l location) clears(advisory, pkg string) bool {
	return slices.Contains(l.Advisories, advisory) && !slices.ContainsFunc(l.Packages, func(flawed string) bool {
		top, andBelow := strings.CutSuffix(flawed, "/...")
		return pkg == top || andBelow && strings.HasPrefix(pkg, top+"/")
	})
}

// reportEntry is one of the values in govulncheck's report.
type reportEntry struct {
	OSV     struct{ ID, Summary string }
	Finding struct {
		OSV   string
		Fixed string `json:"fixed_version"`
		// Trace starts at the flaw. It names a function only if the program can reach one.
		Trace []struct{ Module, Version, Package, Function string }
	}
}

func reachableFlaws(report io.Reader, locations []location) ([]flaw, error) {
	summaries, flaws := map[string]string{}, map[string]flaw{}
	for entries := json.NewDecoder(report); entries.More(); {
		var entry reportEntry
		if err := entries.Decode(&entry); err != nil {
			return nil, err
		}
		summaries[entry.OSV.ID] = entry.OSV.Summary
		found := entry.Finding
		if len(found.Trace) == 0 || found.Trace[0].Function == "" {
			continue
		}
		at := found.Trace[0]
		if !slices.ContainsFunc(locations, func(l location) bool { return l.clears(found.OSV, at.Package) }) {
			flaws[found.OSV+at.Module] = flaw{id: found.OSV, summary: summaries[found.OSV], module: at.Module, version: at.Version, fixed: found.Fixed}
		}
	}
	return slices.SortedFunc(maps.Values(flaws), func(a, b flaw) int { return strings.Compare(a.id+a.module, b.id+b.module) }), nil
}
