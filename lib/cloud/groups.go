package cloud

import "fmt"

// Groups are a cloud's security groups in one direction. They only ever allow.
type Groups[ID comparable] struct {
	direction Direction
	rules     map[ID][]*Rule
	// lacking is shared by all filters, so that hosts with the same rules are judged together.
	lacking *Rule
}

// NewGroups takes over the rules of each group that could be read.
func NewGroups[ID comparable](direction Direction, rules map[ID][]*Rule) Groups[ID] {
	return Groups[ID]{direction: direction, rules: rules, lacking: Lacking(fmt.Sprintf("an %s group rule", direction))}
}

// Filter returns that of a host in some groups. One that could not be read may allow anything.
func (g Groups[ID]) Filter(ids []ID) *Filter {
	filter := &Filter{Direction: g.direction, Default: g.lacking}
	for _, id := range ids {
		if _, read := g.rules[id]; !read {
			g.rules[id] = Unknown(fmt.Sprintf("group %v", id))
		}
		filter.Tiers = append(filter.Tiers, g.rules[id])
	}
	return filter
}

// Unknown returns the tier of something that may allow anything.
func Unknown(name string) []*Rule {
	return []*Rule{{Name: name, Action: Allow, Traffic: []Traffic{Whole(AnyProtocol)}, Unsure: true}}
}
