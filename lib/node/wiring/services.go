package wiring

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"leadline/lib/base/repair"
	"leadline/lib/machine/firewall"
)

const (
	// settle is how long damage must last. kube-proxy writes its jumps apart from the rest.
	settle = time.Second
	// proxyRest is how long a restarted kube-proxy has for its rules.
	proxyRest = 15 * time.Second
	// allChains stands for a table that has lost them all.
	allChains = "every chain"
)

// serviceRules is what is known of kube-proxy's rules. It writes them all only as it starts, and once an hour.
type serviceRules struct {
	// expected is set once the table has had them. In its other modes it never has.
	expected bool
	broken   suspects[string]
	// restartedFor is the damage for which kube-proxy was last restarted. What is left of it is kube-proxy's own doing.
	restartedFor []string
	restartedAt  time.Time
}

func (r *serviceRules) suspect() bool { return len(r.broken) > 0 }

func (k *Keeper) keepServices(ctx context.Context, nat *firewall.NAT) {
	r := &k.rules
	broken := nat.BrokenServices()
	if r.expected = r.expected || nat.HasServices(); r.expected && !nat.HasServices() {
		broken = []string{allChains}
	}
	if len(broken) == 0 {
		r.restartedFor = nil
	}
	fresh := slices.DeleteFunc(slices.Clone(broken), func(chain string) bool { return slices.Contains(r.restartedFor, chain) })
	r.broken.update(fresh)
	if time.Since(r.restartedAt) < proxyRest || !slices.ContainsFunc(fresh, func(chain string) bool { return r.broken.lasted(chain) >= settle }) {
		return
	}
	r.restartedAt = time.Now()
	if err := k.RestartProxy(ctx); err != nil {
		slog.Warn("cannot restart kube-proxy", "error", err)
		return
	}
	r.restartedFor, r.broken = broken, nil
	k.Table.Forget()
	repair.Log{Paths: k.Paths}.Record(repair.Rules, "kube-proxy's part of the nat table", "the rules of Services were damaged (%s), and kube-proxy wrote them again", fresh[len(fresh)-1])
}
