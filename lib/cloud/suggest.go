package cloud

import (
	"slices"
	"strings"
)

// Shortfall is what is denied in one direction, taken together.
type Shortfall struct {
	Direction Direction
	Traffic   []Traffic
	// At are the hosts that need a rule, and Peers the addresses at the other end.
	At    []int
	Peers []Span
	// Outside is whether those are the load balancers'.
	Outside bool
}

// Name is what to call the rule or group that makes up the shortfall.
func (s Shortfall) Name() string {
	switch {
	case s.Outside && s.Direction == Ingress:
		return "kubernetes-node-ports"
	case s.Outside:
		return "kubernetes-node-ports-" + string(s.Direction)
	}
	return "kubernetes-" + string(s.Direction)
}

// Cover returns a few groups such that each of some machines is in one, given
// the groups of each machine. It prefers those that many share.
func Cover(memberships [][]string) []string {
	shared := map[string]int{}
	for _, group := range slices.Concat(memberships...) {
		shared[group]++
	}
	var cover []string
	for _, groups := range memberships {
		if len(groups) > 0 && !slices.ContainsFunc(groups, func(group string) bool { return slices.Contains(cover, group) }) {
			cover = append(cover, slices.MaxFunc(groups, func(a, b string) int { return shared[a] - shared[b] }))
		}
	}
	return cover
}

// Command is a command line, in words.
type Command []string

// String returns the command as it can be pasted into a shell.
func (c Command) String() string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_=/.,:@"
	words := slices.Clone(c)
	for i, word := range words {
		if word == "" || strings.Trim(word, plain) != "" {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}
