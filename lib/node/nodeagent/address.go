package nodeagent

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/loop"
	"leadline/lib/base/reason"
	"leadline/lib/kube"
	"leadline/lib/machine/arp"
	"leadline/lib/machine/diagnose"
	"leadline/lib/machine/vip"
)

// fitFor is how long an API server that still listens counts as ready after it last was. When etcd loses
// a member they all fail now and then for most of that time, and a move would only add an outage.
const fitFor = 20 * time.Second

// addressKeeper, on a master, keeps the API's virtual address on one that is ready. No new plan restarts it, since
// that would drop the address with all connections to it. For the same reason it leaves it in place when the agent ends.
type addressKeeper struct {
	nodes   func() []netip.Addr
	plan    loop.Guarded[agentapi.AddressPlan]
	fitness loop.Guarded[fitness]
	// unheard is a node that does not answer the address, although it answers this machine's own.
	unheard loop.Guarded[netip.AddrPort]
	found   loop.Guarded[finding]
	once    sync.Once
	// planned cuts short the pause before the servers are judged again.
	planned chan struct{}
	// clients keep their connections, by the master and the address that it must be known as.
	clients map[[2]netip.Addr]*kube.Client
}

// fitness is how the API servers are doing, as far as it bears on one address.
type fitness struct {
	address    netip.Addr
	readyAt    time.Time
	fit, yield bool
}

type finding struct {
	address netip.Addr
	agentapi.AddressReport
}

func (k *addressKeeper) Adopt(ctx context.Context, old, plan agentapi.Plan) {
	if k.plan.Set(plan.Address); plan.Address.Address.IsValid() {
		k.once.Do(func() {
			k.clients = map[[2]netip.Addr]*kube.Client{}
			k.planned = make(chan struct{}, 1)
			go k.elect(ctx)
			go loop.RepeatOr(ctx, k.planned, func() time.Duration { k.judgeServers(ctx); return loop.Busy })
			go k.proveCarried(ctx)
		})
		if plan.Address.Resting != old.Address.Resting {
			loop.Nudge(k.planned)
		}
	}
}

func (k *addressKeeper) Report(report *agentapi.Report) {
	if found := k.found.Get(); found.address == k.plan.Get().Address {
		report.Address = found.AddressReport
	}
}

func (k *addressKeeper) elect(ctx context.Context) {
	var (
		election vip.Election
		wire     vip.Ethernet
		address  netip.Addr
		looked   time.Time
		unusable error
	)
	loop.Repeat(ctx, func() time.Duration {
		plan, began, wasHolding := k.plan.Get(), time.Now(), election.Holding
		if plan.Address != address {
			if election.Holding {
				_ = wire.Release(address) // Otherwise it expires.
			}
			election, address, looked = vip.Election{}, plan.Address, time.Time{}
		}
		if !address.IsValid() {
			return loop.Busy
		}
		if time.Since(looked) > loop.Calm {
			var held bool
			wire, held, unusable = wireOf(address)
			election.Holding, looked = election.Holding || held && looked.IsZero(), began
		}
		err := unusable
		if servers := k.fitness.Get(); err == nil {
			current := servers.address == address
			err = election.Step(wire, vip.Candidate{Address: address, Self: plan.Self, Peers: plan.Peers, Fit: current && servers.fit, Yield: current && servers.yield}, began)
		}
		if election.Holding != wasHolding {
			slog.Info("the API's address", "address", address, "here", election.Holding)
		}
		k.conclude(address, election, err)
		return vip.Interval - time.Since(began)
	})
}

func wireOf(address netip.Addr) (wire vip.Ethernet, held bool, err error) {
	if wire.Link, err = arp.LinkTo(address); errors.Is(err, arp.ErrNoLink) {
		return wire, false, reason.Blocked(diagnose.CodeAddressUncarried, "api-vip %s is on no network of this master", address).
			WithFix("choose one that is, or use loadbalancer-ips")
	} else if err != nil {
		return wire, false, err
	}
	held, own := wire.Has(address)
	if own {
		return wire, false, reason.Blocked(diagnose.CodeAddressTaken, "api-vip %s is this machine's own address", address).WithFix("choose a free one")
	}
	return wire, held, nil
}

// conclude keeps the last verdict while the address is on its way from one master to another.
func (k *addressKeeper) conclude(address netip.Addr, election vip.Election, err error) {
	now := finding{address: address}
	if last := k.found.Get(); last.address == address && len(last.Causes) == 0 {
		now = last
	}
	now.Holding = election.Holding
	switch witness := k.unheard.Get(); {
	case err != nil:
		now.Check = agentapi.Found(reason.Of(err))
	case election.Stranger:
		now.Check = agentapi.Found(reason.Blocked(diagnose.CodeAddressTaken, "api-vip %s is taken by %s", address, election.Holder).
			WithFix("choose a free one; on a cloud use loadbalancer-ips"))
	case election.Holding && witness.IsValid():
		now.Check = agentapi.Found(reason.Blocked(diagnose.CodeAddressUncarried, "the network does not carry api-vip %s", address).
			WithFix("allow it on the masters' ports, or use loadbalancer-ips").
			WithDetail("%s answers this machine's own address, and not the virtual one. Most clouds drop an address that they have not given out.", witness))
	case election.Holding || election.Holder != "":
		now.Check = agentapi.Found()
	}
	k.found.Set(now)
}

// judgeServers asks the other masters only while this one would rather not have the address.
func (k *addressKeeper) judgeServers(ctx context.Context) {
	plan, last := k.plan.Get(), k.fitness.Get()
	if !plan.Address.IsValid() {
		return
	}
	now := fitness{address: plan.Address}
	if last.address == plan.Address {
		now.readyAt = last.readyAt
	}
	if k.servesAs(ctx, plan, plan.Self) {
		now.readyAt = time.Now()
	} else if !listens(ctx, plan.Self) {
		now.readyAt = time.Time{}
	}
	if now.fit = time.Since(now.readyAt) < fitFor; plan.Resting || !now.fit {
		now.yield = slices.ContainsFunc(plan.Peers, func(peer netip.Addr) bool { return k.servesAs(ctx, plan, peer) })
	}
	k.fitness.Set(now)
}

func listens(ctx context.Context, master netip.Addr) bool {
	dialer := net.Dialer{Timeout: time.Second}
	conn, err := dialer.DialTCP(ctx, "tcp4", netip.AddrPort{}, netip.AddrPortFrom(master, kube.APIPort))
	return err == nil && conn.Close() == nil
}

// servesAs reports whether a master's API is ready, with a certificate for the virtual address.
func (k *addressKeeper) servesAs(ctx context.Context, plan agentapi.AddressPlan, master netip.Addr) bool {
	way := [2]netip.Addr{master, plan.Address}
	if k.clients[way] == nil {
		client, err := kube.New(&rest.Config{
			Host:            "https://" + netip.AddrPortFrom(master, kube.APIPort).String(),
			TLSClientConfig: rest.TLSClientConfig{CAFile: plan.CA, ServerName: plan.Address.String()},
		})
		if err != nil {
			return false
		}
		k.clients[way] = client
	}
	return k.clients[way].Ready(ctx) == nil
}

// proveCarried has the holder call other nodes from the address. Three failures in a row count.
func (k *addressKeeper) proveCarried(ctx context.Context) {
	const failuresThatCount = 3
	failures := 0
	loop.Repeat(ctx, func() time.Duration {
		var witness netip.AddrPort
		found := k.found.Get()
		if found.Holding {
			if wire, _, err := wireOf(found.address); err == nil {
				witness = wire.Unheard(ctx, found.address, k.witnesses())
			}
		}
		if !witness.IsValid() {
			failures = 0
			k.unheard.Set(witness)
			return loop.Calm
		}
		if failures++; failures == failuresThatCount {
			k.unheard.Set(witness)
		}
		return loop.Busy
	})
}

func (k *addressKeeper) witnesses() (kubelets []netip.AddrPort) {
	for _, node := range slices.Compact(slices.SortedFunc(slices.Values(k.nodes()), netip.Addr.Compare)) {
		kubelets = append(kubelets, netip.AddrPortFrom(node, kube.KubeletPort))
	}
	return kubelets
}
