package cloud

import (
	"context"
	"crypto/sha256"
	"fmt"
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
	// Surveyed returns where the cluster is.
	Surveyed() *Layout
	// Opened returns what the Owner's rules allow. It has no Traffic before a repair.
	Opened() Opening
	// Plan returns the changes after which the Owner's rules allow an opening and no more.
	Plan(Opening) ([]Change, error)
	// Suggest returns the lines for a shell by which an operator can make up a shortfall.
	Suggest(Shortfall) []string
	// Controller checks that the cloud's controller manager can serve a cluster.
	Controller(context.Context, Cluster) (Controller, error)
}

// Layout is where a Survey found the cluster. Each Site embeds one.
type Layout struct {
	// Hosts follow the order of the machines. One that the cloud does not have has no Network.
	Hosts []Host
	// Balancers are the addresses from which the cloud's load balancers come.
	Balancers []Span
}

// Surveyed implements part of Site.
func (l *Layout) Surveyed() *Layout { return l }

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
