// Package unit is what every Leadline charm shares: the run of a hook from flag
// graph to status, the steps that all graphs begin with, and the common actions.
package unit

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"runtime/debug"
	"time"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/flags"
	"leadline/lib/base/inventory"
	"leadline/lib/base/layout"
	"leadline/lib/base/loop"
	"leadline/lib/base/reason"
	"leadline/lib/juju"
	"leadline/lib/machine/firewall"
	"leadline/lib/machine/supervisor"
)

// Charm is what makes one charm differ from another.
type Charm struct {
	// Graph adds the flags, each after those that it depends on.
	Graph   func(*flags.Graph) Conclusion
	Actions map[string]Action
	// Inventory, if set, lists the certificates and keys that are not among the unit's files.
	Inventory func(context.Context) ([]inventory.Item, error)
	// CachedEndpoint, if set, has so many units that their data is kept in a juju.Cache.
	CachedEndpoint string
	// Leave, if set, runs once when the unit is being removed, while its
	// programs still run. Its relations may be gone already.
	Leave func(context.Context) error
	// Clean, if set, takes from the machine what the charm put outside its own folders.
	Clean func(context.Context) error
}

// Conclusion is what a charm makes of its flags.
type Conclusion struct {
	// Summary is the status message when every flag is up.
	Summary string
	// Version is the workload version that runs, or "" if none does.
	Version string
	// Refine, if set, may replace the cause with a deeper one that another unit found.
	Refine func(ctx context.Context, cause *reason.Reason) *reason.Reason
	// Publish, if set, tells related units how this hook came out.
	Publish func(ctx context.Context, cause *reason.Reason) error
}

// Agent is the unit's agent. agentapi.Client implements it.
type Agent interface {
	Report(context.Context) (agentapi.Report, error)
	Survey(context.Context) ([]agentapi.Probe, error)
	Openings(context.Context) ([]string, error)
}

// Firewall is the machine's packet filter.
type Firewall interface {
	Judge(context.Context, firewall.Packet) firewall.Verdict
	// Remove deletes a role's own chains.
	Remove(context.Context, layout.Role) error
}

// Machine is all that a hook touches besides Juju. Tests put their own in its place.
type Machine struct {
	// Root is "/" on a real machine.
	Root     string
	Daemon   supervisor.Daemon
	Agent    Agent
	Firewall Firewall
	Fetcher  Fetcher
	Now      func() time.Time
	Wait     *loop.Budget
	// Transport carries the requests of a Kubernetes client with these TLS settings. Nil is the network.
	Transport func(*tls.Config) http.RoundTripper
}

// Unit is one unit during one hook.
type Unit struct {
	*juju.Hook
	Machine
	Paths    layout.Paths
	Services *supervisor.Supervisor

	// Last is how the hook before came out.
	Last agentapi.Verdict

	agentState agentState
	files      fileState
	damage     damage
	// recurring is a repair that does not last.
	recurring *reason.Reason
	ignored   []reason.Code
	retry     bool
	wakeAt    time.Time
	changedAt time.Time
}

// New returns the unit that runs a hook on a machine.
func New(role layout.Role, hook *juju.Hook, machine Machine) *Unit {
	paths := layout.Paths{Root: machine.Root, Role: role}
	return &Unit{
		Hook: hook, Machine: machine, Paths: paths,
		Services: &supervisor.Supervisor{Daemon: machine.Daemon, Paths: paths, Wait: machine.Wait, Now: machine.Now},
	}
}

// Main is a charm's main function.
func Main(role layout.Role, charm func(*Unit) Charm) {
	// A hook is over in a moment, and most then need no collection at all.
	debug.SetGCPercent(800)
	paths := layout.Paths{Root: "/", Role: role}
	env := juju.ReadEnv(os.Getenv)
	if env.Unit == "" {
		fmt.Fprintln(os.Stderr, "this is a Juju charm, and runs only as a unit's hook or action")
		os.Exit(1)
	}
	u := New(role, juju.NewHook(env, juju.Exec{}), Machine{
		Root:     paths.Root,
		Daemon:   supervisor.Pebble{Paths: paths},
		Agent:    agentapi.Client{Socket: paths.AgentSocket()},
		Firewall: &hostFirewall{},
		Fetcher:  transientFetcher{paths},
		Now:      time.Now,
		Wait:     loop.NewBudget(loop.HookBudget),
	})
	if err := u.Run(context.Background(), charm(u)); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// Retry has the agent wake the charm again soon, even if every flag is up.
func (u *Unit) Retry() { u.retry = true }

// WakeAt has the agent wake the charm no later than this.
func (u *Unit) WakeAt(when time.Time) {
	if u.wakeAt.IsZero() || when.Before(u.wakeAt) {
		u.wakeAt = when
	}
}

// hostFirewall reads the machine's rules at most once a hook.
type hostFirewall struct{ rules *firewall.Rules }

func (f *hostFirewall) Judge(ctx context.Context, packet firewall.Packet) firewall.Verdict {
	if f.rules == nil {
		rules, err := firewall.Load(ctx)
		if err != nil {
			return firewall.Verdict{Rule: err.Error()}
		}
		f.rules = rules
	}
	return f.rules.Judge(packet)
}

func (*hostFirewall) Remove(ctx context.Context, role layout.Role) error {
	return firewall.Remove(ctx, string(role))
}
