package cloud

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Provider is one cloud's API. Its errors are reasons.
type Provider interface {
	// Survey reads the rules that apply to some machines, with a number of calls
	// that grows by pages and networks only.
	Survey(context.Context, []Machine) (Site, error)
	// Purge returns the changes that take away one part of what the Owner has made.
	Purge(context.Context, Part) ([]Change, error)
}

// Opener returns a cloud's Provider.
type Opener func(context.Context, Credentials, Owner) (Provider, error)

// Part is a kind of thing that an Owner makes.
type Part int

// The parts.
const (
	// Repairs are the rules that open the firewall, with their groups and tags.
	Repairs Part = iota
	// ControllerTags are the tags and groups by which the controller manager finds the nodes.
	ControllerTags
)

// Site is a cloud's firewall as a Survey found it.
type Site interface {
	// Hosts follow the order of the machines. One that the cloud does not have has no Network.
	Hosts() []Host
	// Balancers are the addresses from which the cloud's load balancers come.
	Balancers() []Span
	// Opened returns what the Owner's rules allow. It has no Traffic before a repair.
	Opened() Opening
	// Plan returns the changes after which the Owner's rules allow an opening and no more.
	Plan(Opening) ([]Change, error)
	// Suggest returns the commands by which an operator can make up a shortfall.
	Suggest(Shortfall) []Command
	// Controller checks that the cloud's controller manager can serve a cluster.
	Controller(context.Context, Cluster) (Controller, error)
}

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

// Owner marks what one integrator makes. Only what has both its name and its
// mark is ever changed.
type Owner struct{ ModelUUID, Application string }

// Name is outside the "juju-" names, whose rules Juju rewrites.
func (o Owner) Name() string {
	sum := sha256.Sum256([]byte(o.ModelUUID + "/" + o.Application))
	return fmt.Sprintf("leadline-%x", sum[:5])
}

// Mark is the description of the owner's rules and groups.
func (o Owner) Mark() string {
	return fmt.Sprintf("Made by Leadline for %s in Juju model %s", o.Application, o.ModelUUID)
}

// Machine is one IPv4 address of the cluster, with what tells it from the same address in another network.
type Machine struct {
	Addr          netip.Addr
	Hostname, MAC string
}

// Host returns the machine as a host of which the cloud knows nothing.
func (m Machine) Host() Host { return Host{Span: SpanFrom(m.Addr, 1)} }

// Inventory finds the cluster's machines among a cloud's interfaces, of type T.
type Inventory[T any] map[netip.Addr][]candidate[T]

type candidate[T any] struct {
	hostname, mac string
	value         *T
}

// Add lists an interface under one of its addresses, with its machine's hostname and its MAC if they are known.
func (inv Inventory[T]) Add(address, hostname, mac string, value *T) {
	if addr, err := netip.ParseAddr(address); err == nil {
		inv[addr] = append(inv[addr], candidate[T]{hostname: hostname, mac: mac, value: value})
	}
}

// Find returns a machine's interface, or nil. It never guesses, since a repair
// would then open a stranger's machine.
func (inv Inventory[T]) Find(machine Machine) *T {
	found := slices.DeleteFunc(slices.Clone(inv[machine.Addr]), func(c candidate[T]) bool {
		if c.mac != "" && machine.MAC != "" {
			return !strings.EqualFold(c.mac, machine.MAC)
		}
		return c.hostname != "" && machine.Hostname != "" && ShortName(c.hostname) != ShortName(machine.Hostname)
	})
	if len(found) != 1 {
		return nil
	}
	return found[0].value
}

// ShortName returns a hostname up to its first dot, in lower case.
func ShortName(hostname string) string {
	name, _, _ := strings.Cut(strings.ToLower(hostname), ".")
	return name
}

// Command is a command line, in words.
type Command []string

// Pipe is the word that feeds one command's output to the next.
const Pipe = "|"

// String returns the command as it can be pasted into a shell.
func (c Command) String() string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_=/.,:@"
	words := slices.Clone(c)
	for i, word := range words {
		if word == "" || word != Pipe && strings.Trim(word, plain) != "" {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}
