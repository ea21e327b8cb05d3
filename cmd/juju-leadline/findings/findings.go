// Package findings folds what each unit of a model says into the few causes
// that a person has to deal with.
package findings

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"leadline/lib/base/reason"
)

// Finding is one root cause, on however many units.
type Finding struct {
	// Code is empty when only the units' status could be read.
	Code  reason.Code  `json:"code,omitempty"`
	Level reason.Level `json:"level"`
	// Summary, Fix, Detail and Flags are as most of the units have them.
	Summary string `json:"summary"`
	Fix     string `json:"fix,omitempty"`
	Detail  string `json:"detail,omitempty"`
	// Flags is the flag that failed, then those that are down behind it.
	Flags []string `json:"flags,omitempty"`
	// Units have this cause themselves.
	Units []string `json:"units"`
	// Waiting are the units that only wait for those.
	Waiting []string `json:"waiting,omitempty"`
	// Variants are the other wordings, which differ in a name, an address or a figure.
	Variants []Variant `json:"variants,omitempty"`
}

// Variant is how some of a finding's units put it.
type Variant struct {
	Summary string   `json:"summary"`
	Fix     string   `json:"fix,omitempty"`
	Units   []string `json:"units"`
}

// IsNote reports whether the finding holds nothing back.
func (f Finding) IsNote() bool { return f.Level == reason.LevelNote }

var (
	unitName = regexp.MustCompile(`\b[a-z][a-z0-9-]*/\d+\b`)
	// particular matches what differs between units that share a cause. It takes
	// in a port with its protocol, so that kindOf can leave that alone.
	particular = regexp.MustCompile(`\d+/(?:tcp|udp)\b|` + unitName.String() + `|\d+`)
)

// Fold returns the root causes: the gravest first, then those that hold most
// units back. Units keep the order of the accounts.
func Fold(accounts []Account) []Finding {
	var troubles []trouble
	causes := map[string]*reason.Reason{}
	missed := missedMachines(accounts)
	for _, account := range accounts {
		// Juju goes on showing the hook in which a machine lost power.
		account.MayBeBusy = account.MayBeBusy && !missed[account.Unit.Machine]
		own := account.troubles()
		if len(own) > 0 && own[0].cause.Level != reason.LevelNote {
			causes[account.Unit.Name] = own[0].cause
		}
		troubles = append(troubles, own...)
	}

	var roots []trouble
	waiting := map[kind][]string{}
	for _, t := range troubles {
		if blamed := blame(t, causes); blamed == nil {
			roots = append(roots, t)
		} else if t.cause.Level != reason.LevelNote {
			waiting[kindOf(blamed)] = append(waiting[kindOf(blamed)], t.unit)
		}
	}

	findings := []Finding{}
	for _, alike := range groupBy(roots, func(t trouble) kind { return kindOf(t.cause) }) {
		finding := merge(alike)
		finding.Waiting = waiting[kindOf(alike[0].cause)]
		findings = append(findings, finding)
	}
	gravity := []reason.Level{reason.LevelNote, reason.LevelMaintenance, reason.LevelWaiting, reason.LevelBlocked}
	slices.SortStableFunc(findings, func(a, b Finding) int {
		return cmp.Or(
			cmp.Compare(slices.Index(gravity, b.Level), slices.Index(gravity, a.Level)),
			cmp.Compare(len(b.Units)+len(b.Waiting), len(a.Units)+len(a.Waiting)))
	})
	return findings
}

// blame follows a trouble that only points at another unit to the cause at the
// end of the line. It returns nil for a root cause, and for units that wait for each other.
func blame(t trouble, causes map[string]*reason.Reason) *reason.Reason {
	var blamed *reason.Reason
	visited := map[string]bool{}
	for !visited[t.unit] {
		visited[t.unit] = true
		next := pointsAt(t, causes)
		if next == "" {
			return blamed
		}
		blamed = causes[next]
		t = trouble{unit: next, cause: blamed}
	}
	return nil
}

// pointsAt returns the troubled unit that a trouble waits for, if any. A blocked
// unit has a fault of its own, whomever it names.
func pointsAt(t trouble, causes map[string]*reason.Reason) string {
	if t.cause.Level != reason.LevelWaiting && t.cause.Level != reason.LevelNote {
		return ""
	}
	for _, name := range unitName.FindAllString(t.cause.Summary, -1) {
		if name != t.unit && causes[name] != nil {
			return name
		}
	}
	return ""
}

// kind is what two reasons have in common when they are one finding.
type kind struct {
	code  reason.Code
	level reason.Level
	text  string
}

func kindOf(cause *reason.Reason) kind {
	return kind{cause.Code, cause.Level, particular.ReplaceAllStringFunc(cause.Error(), func(match string) string {
		if strings.HasSuffix(match, "/tcp") || strings.HasSuffix(match, "/udp") {
			return match
		}
		return "*"
	})}
}

func merge(alike []trouble) Finding {
	wordings := groupBy(alike, func(t trouble) string { return t.cause.Error() })
	slices.SortStableFunc(wordings, func(a, b []trouble) int { return cmp.Compare(len(b), len(a)) })
	usual := wordings[0][0]
	finding := Finding{
		Code: usual.cause.Code, Level: usual.cause.Level, Summary: usual.cause.Summary, Fix: usual.cause.Fix,
		Detail: usual.cause.Detail, Flags: usual.chain, Units: unitsOf(alike),
	}
	for _, same := range wordings[1:] {
		finding.Variants = append(finding.Variants, Variant{Summary: same[0].cause.Summary, Fix: same[0].cause.Fix, Units: unitsOf(same)})
	}
	return finding
}

func unitsOf(troubles []trouble) []string {
	units := make([]string, len(troubles))
	for i, t := range troubles {
		units[i] = t.unit
	}
	return slices.Compact(units)
}

// groupBy splits troubles by a key, keeping their order.
func groupBy[K comparable](troubles []trouble, key func(trouble) K) [][]trouble {
	var groups [][]trouble
	places := map[K]int{}
	for _, t := range troubles {
		k := key(t)
		if _, seen := places[k]; !seen {
			places[k], groups = len(groups), append(groups, nil)
		}
		groups[places[k]] = append(groups[places[k]], t)
	}
	return groups
}
