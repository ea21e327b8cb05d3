package nodeagent

import (
	"log/slog"
	"net"
	"slices"
	"time"

	"leadline/lib/base/layout"
	"leadline/lib/base/loop"
	"leadline/lib/base/repair"
	"leadline/lib/machine/podnet"
)

// overlaySettle is the moment that the network needs to take up a new node's lease, and a plugin to finish the bridge.
const overlaySettle = 2 * time.Second

// overlayRepair mends the running pod network. It records only what had been seen
// right before and is right again, so that a start or a node's coming and going is no repair.
type overlayRepair struct {
	paths   layout.Paths
	inspect func(own podnet.Leases, others []podnet.Leases) (*podnet.Damage, error)
	// device is the tunnel's.
	device string

	// trouble is what the last looks have found, and since is when the first of them did.
	trouble string
	since   time.Time
	// whole is set once a look has found nothing. Leases are those of the last look that found the tunnels right.
	whole  bool
	leases []podnet.Leases
	// tunnel is the index of the tunnels' device at that look, unless a Start has followed.
	tunnel int
	// restarted is the damage for which the network was started anew.
	restarted *podnet.Damage
}

// look returns the pause until the next, or that the network needs a new Start.
func (r *overlayRepair) look(own podnet.Leases, others []podnet.Leases) (pause time.Duration, restart bool) {
	if !slices.Equal(r.leases, others) {
		current := map[podnet.Leases]bool{}
		for _, lease := range others {
			current[lease] = true
		}
		r.leases = slices.DeleteFunc(r.leases, func(lease podnet.Leases) bool { return !current[lease] })
	}
	damage, err := r.inspect(own, others)
	if err == nil && (damage == nil || damage.Mend != nil) {
		r.tunnelsAreRight(others)
	}
	var trouble string
	switch {
	case err != nil:
		trouble = err.Error()
	case damage != nil:
		trouble = damage.Text
	default:
		r.whole, r.trouble = true, ""
		return loop.Calm, false
	}
	if trouble != r.trouble {
		r.trouble, r.since = trouble, time.Now()
	}
	if time.Since(r.since) < overlaySettle {
		return loop.Busy, false
	}
	if damage != nil && damage.Mend != nil {
		return r.mend(damage), false
	}
	slog.Info("starting the overlay anew", "damage", trouble)
	if damage != nil && r.whole {
		r.restarted = damage
	}
	r.trouble, r.tunnel = "", 0
	return 0, true
}

func (r *overlayRepair) mend(damage *podnet.Damage) time.Duration {
	if err := damage.Mend(); err != nil {
		slog.Warn("cannot repair the overlay", "damage", damage.Text, "error", err)
		return loop.Calm
	}
	if r.trouble = ""; r.whole {
		r.record(damage)
	}
	return loop.Busy
}

func (r *overlayRepair) tunnelsAreRight(leases []podnet.Leases) {
	if d := r.restarted; d != nil && (d.Lease == podnet.Lease{} || slices.ContainsFunc(r.leases, func(l podnet.Leases) bool { return slices.Contains(l[:], d.Lease) })) {
		r.record(d)
	}
	r.restarted, r.leases = nil, leases
	// The network makes a deleted device again by itself, sooner than a look.
	if device, err := net.InterfaceByName(r.device); err == nil {
		if r.tunnel != 0 && r.tunnel != device.Index {
			r.record(podnet.Damaged(r.device, "was deleted"))
		}
		r.tunnel = device.Index
	}
}

func (r *overlayRepair) record(damage *podnet.Damage) {
	repair.Log{Paths: r.paths}.Record(damage.Kind, damage.Subject, "%s; that is repaired", damage.Text)
}
