package wiring

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	"leadline/lib/base/family"
	"leadline/lib/base/reason"
	"leadline/lib/base/repair"
	"leadline/lib/kube/workload"
	"leadline/lib/machine/diagnose"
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
	// expected is set once a family's table has had them. In its other modes it never has.
	expected [2]bool
	broken   suspects[string]
	// restartedFor is the damage for which kube-proxy was last restarted. What is left of it is kube-proxy's own doing.
	restartedFor []string
	restartedAt  time.Time
	// askedAt is when kube-proxy was last asked whether it is behind, and behindSince is since when it has been.
	askedAt, behindSince time.Time
}

func (r *serviceRules) suspect() bool { return len(r.broken) > 0 }

func (k *Keeper) keepServices(ctx context.Context, tables []*firewall.NAT) {
	r := &k.rules
	var broken []string
	for f, nat := range tables {
		chains := nat.BrokenServices()
		if r.expected[f] = r.expected[f] || nat.HasServices(); r.expected[f] && !nat.HasServices() {
			chains = []string{allChains}
		}
		for _, chain := range chains {
			broken = append(broken, chain+family.Pick(family.Family(f), "", " of IPv6"))
		}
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
	k.forgetTables()
	repair.Log{Paths: k.Paths}.Record(repair.Rules, "kube-proxy's part of the nat table", "the rules of Services were damaged (%s), and kube-proxy wrote them again", fresh[len(fresh)-1])
}

// watchProxy returns the cause if kube-proxy cannot write its rules. The Services that exist then work, and no new one does.
func (k *Keeper) watchProxy(ctx context.Context) *reason.Reason {
	// kube-proxy tries again only every 30 s, so one failure alone shows for that long.
	const askEvery, stuckAfter = 10 * time.Second, 31 * time.Second
	r := &k.rules
	if r.behindSince.IsZero() && time.Since(r.askedAt) < askEvery {
		return nil
	}
	if r.askedAt = time.Now(); !k.ProxyBehind(ctx) {
		r.behindSince = time.Time{}
		return nil
	}
	if r.behindSince = cmp.Or(r.behindSince, time.Now()); time.Since(r.behindSince) < stuckAfter {
		return nil
	}
	said := k.ProxyError(ctx)
	if said == "" {
		return reason.Waiting(diagnose.CodeServicesStale, "new Services do not work here: kube-proxy has yet to write their rules")
	}
	return reason.Blocked(diagnose.CodeServicesStale, "new Services do not work here: kube-proxy says %s", workload.Gist(said)).WithDetail("%s", said)
}
