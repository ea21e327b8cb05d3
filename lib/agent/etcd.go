package agent

import (
	"context"
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/loop"
	"leadline/lib/base/pki"
)

const (
	// memberCheckTimeout outlasts an election.
	memberCheckTimeout = 2500 * time.Millisecond
	// memberPatience is etcd's own limit for a request. A member that is only slow may still finish a younger one,
	// and the connections to a dead machine end sooner by themselves.
	memberPatience = 7 * time.Second
)

// etcdBalancer keeps an API server's connections on members that serve. The API server knows only
// its address, so no change of members restarts it.
type etcdBalancer struct {
	*balancer
	patience time.Duration

	mu      sync.Mutex
	members []*etcdMember
}

type etcdMember struct {
	at netip.AddrPort
	// served is when it last passed its check. failingSince is when the first that it has failed since began.
	served, failingSince time.Time
}

func newEtcdBalancer(address string) *etcdBalancer {
	e := &etcdBalancer{patience: memberPatience}
	e.balancer = newBalancer(address, e.sorted)
	return e
}

func (e *etcdBalancer) parts() []Part {
	return []Part{
		Check(func(p agentapi.Plan) agentapi.EtcdPlan { return p.Etcd }, e.follow),
		e.part(func(p agentapi.Plan) bool { return len(p.Etcd.Members) > 0 }),
	}
}

// follow takes up a list of members. The connections to one that has left the list end when it stops.
func (e *etcdBalancer) follow(plan agentapi.EtcdPlan) Work {
	e.mu.Lock()
	defer e.mu.Unlock()
	var members []*etcdMember
	for _, at := range plan.Members {
		member := &etcdMember{at: at}
		if i := slices.IndexFunc(e.members, func(m *etcdMember) bool { return m.at == at }); i >= 0 {
			member = e.members[i]
		}
		members = append(members, member)
	}
	e.members = members
	return Work{Run: func(ctx context.Context) {
		if len(members) < 2 {
			return // There is no choice to make.
		}
		var watches sync.WaitGroup
		for _, member := range members {
			watches.Go(func() { e.watch(ctx, member, plan.TLS) })
		}
		watches.Wait()
	}}
}

func (e *etcdBalancer) sorted() (ready, others []netip.AddrPort) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, member := range e.members {
		if member.ready() {
			ready = append(ready, member.at)
		} else {
			others = append(others, member.at)
		}
	}
	return ready, others
}

func (m *etcdMember) ready() bool { return !m.served.IsZero() && m.failingSince.IsZero() }

// watch asks a member each second whether it can read with quorum. One that is frozen or cut off from
// its peers keeps its connections open, so they are ended for it.
func (e *etcdBalancer) watch(ctx context.Context, member *etcdMember, files pki.Files) {
	client := &http.Client{Timeout: memberCheckTimeout, Transport: &http.Transport{DialTLSContext: func(ctx context.Context, network, address string) (net.Conn, error) {
		config, err := files.TLS() // They are renewed in place.
		if err != nil {
			return nil, err
		}
		return (&tls.Dialer{NetDialer: &net.Dialer{Timeout: memberCheckTimeout}, Config: config}).DialContext(ctx, network, address)
	}}}
	defer client.CloseIdleConnections()
	loop.Repeat(ctx, func() time.Duration {
		began := time.Now()
		serves := answersOK(ctx, client, "https://"+member.at.String()+"/readyz")
		if ctx.Err() == nil && e.observe(member, began, serves) {
			if dropped := e.drop(member.at); dropped > 0 {
				slog.Info("moved the API server off a member that does not serve", "member", member.at, "connections", dropped)
			}
		}
		return loop.Busy - time.Since(began)
	})
}

// observe records a check, and reports whether the member has long failed while another serves.
func (e *etcdBalancer) observe(member *etcdMember, began time.Time, serves bool) (lost bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if serves {
		member.served, member.failingSince = time.Now(), time.Time{}
		return false
	}
	if member.failingSince.IsZero() {
		member.failingSince = began
	}
	servesNow := func(other *etcdMember) bool { return other.ready() && time.Since(other.served) < memberCheckTimeout/2 }
	return time.Since(member.failingSince) >= e.patience && slices.ContainsFunc(e.members, servesNow)
}

func answersOK(ctx context.Context, client *http.Client, url string) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return false
	}
	reply, err := client.Do(request)
	if err != nil {
		return false
	}
	defer reply.Body.Close()
	_, err = io.Copy(io.Discard, reply.Body)
	return err == nil && reply.StatusCode == http.StatusOK
}
