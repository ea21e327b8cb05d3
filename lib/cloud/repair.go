package cloud

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
)

// atOnce is how many independent changes are under way at a time.
const atOnce = 8

// Scope is how much a repair opens between members.
type Scope string

// The scopes.
const (
	Everything   Scope = "all"
	ClusterPorts Scope = "cluster"
)

// Opening is traffic to allow between all of a site's machines.
type Opening struct {
	Traffic []Traffic
	// Egress is whether senders need a rule too.
	Egress bool
	// Prune also takes the opening from machines that had it and are not the site's.
	Prune bool
}

// Repair returns the changes that open a scope between the members and no
// others, as far as an added rule can. It makes no rule where the cloud's own
// already suffice.
func (a *Audit) Repair(scope Scope) ([]Change, error) {
	opening, wanted := a.opening(scope)
	if !wanted {
		return nil, nil
	}
	opening.Prune = true
	return a.site.Plan(opening)
}

// Follow returns the changes that extend an earlier repair to new members and
// ports. It takes nothing away, since a hook may know only some of the members.
func (a *Audit) Follow() ([]Change, error) {
	opened := a.site.Opened()
	if len(opened.Traffic) == 0 {
		return nil, nil
	}
	opening, _ := a.opening(ClusterPorts)
	opening.Traffic = Union(slices.Concat(opening.Traffic, opened.Traffic))
	if slices.Contains(opened.Traffic, Whole(AnyProtocol)) {
		opening.Traffic = []Traffic{Whole(AnyProtocol)}
	}
	return a.site.Plan(opening)
}

func (a *Audit) opening(scope Scope) (opening Opening, wanted bool) {
	needs := slices.DeleteFunc(slices.Clone(a.needs), func(need Need) bool { return need.Outside })
	for _, need := range needs {
		opening.Traffic = Union(append(opening.Traffic, need.Traffic))
	}
	if scope == Everything {
		opening.Traffic = []Traffic{Whole(AnyProtocol)}
		members := a.machinesFound(true)
		for _, traffic := range []Traffic{Between(TCP, 1, 65535), Between(UDP, 1, 65535), Whole(ICMP)} {
			needs = append(needs, Need{Traffic: traffic, From: members, To: members})
		}
	}
	opened := a.site.Opened()
	wanted, opening.Egress = len(opened.Traffic) > 0, opened.Egress
	for _, v := range Evaluate(a.Hosts, needs) {
		// A denial in doubt is mended too: the operator asks, and one more rule is harmless.
		if v.Rule.Action == Deny && !v.Rule.Firm {
			wanted, opening.Egress = true, opening.Egress || v.Direction == Egress
		}
	}
	return opening, wanted && len(opening.Traffic) > 0
}

// Change is one step that alters the cloud. Planning again after any of a
// plan's changes gives the rest.
type Change struct {
	Summary string
	Apply   func(context.Context) error
	// Independent changes that follow each other may be made at the same time.
	Independent bool
}

// Membership returns the independent change that adds a group or a tag to something, or removes it.
func Membership(what, holder string, wanted bool, apply func(context.Context) error) Change {
	summary := "remove " + what + " from " + holder
	if wanted {
		summary = "add " + what + " to " + holder
	}
	return Change{Summary: summary, Independent: true, Apply: apply}
}

// InTurn joins phases, of which each waits for the one before. The changes of a phase may be made at the same time.
func InTurn(phases ...[]Change) (changes []Change) {
	for _, phase := range phases {
		for i, change := range phase {
			change.Independent = i > 0
			changes = append(changes, change)
		}
	}
	return changes
}

// Apply makes changes in order, until one fails, and returns those that it made.
func Apply(ctx context.Context, changes []Change) (made []Change, err error) {
	for len(changes) > 0 && err == nil {
		size := 1
		for size < min(len(changes), atOnce) && changes[0].Independent && changes[size].Independent {
			size++
		}
		var group errgroup.Group
		errs := make([]error, size)
		for i, change := range changes[:size] {
			group.Go(func() error { errs[i] = change.Apply(ctx); return errs[i] })
		}
		err = group.Wait()
		for i, change := range changes[:size] {
			if errs[i] == nil {
				made = append(made, change)
			}
		}
		changes = changes[size:]
	}
	return made, err
}
