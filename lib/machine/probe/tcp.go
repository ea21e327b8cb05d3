package probe

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"leadline/lib/machine/trace"
)

const (
	// DialTimeout is how long a probe waits. It covers three SYNs.
	DialTimeout = 3200 * time.Millisecond
	// doubt is how long a probe runs before the evidence for a failure is gathered.
	doubt = 500 * time.Millisecond
)

// Probe connects to the target as its real clients do. Should that fail, the
// evidence was gathered meanwhile, so a verdict takes little more than DialTimeout.
func Probe(ctx context.Context, target Target) Observation {
	attempt, cancel := context.WithTimeout(ctx, DialTimeout)
	defer cancel()
	if target.Incoming {
		return watchCaller(attempt, target)
	}

	var evidence Observation
	var opened atomic.Bool
	var gathering sync.WaitGroup
	failed := make(chan struct{})
	gathering.Go(func() {
		select {
		case <-failed:
		case <-time.After(doubt):
		case <-attempt.Done():
			return
		}
		evidence = gather(attempt, target, opened.Load())
	})

	seen := connect(attempt, target, &opened)
	seen.Route = RouteTo(target.Addr)
	if seen.Outcome == OK {
		cancel()
	}
	close(failed)
	gathering.Wait()
	if seen.Outcome != OK {
		seen.HostAnswers, seen.OtherAddr = evidence.HostAnswers, evidence.OtherAddr
	}
	if !opened.Load() {
		seen.Loss = evidence.Loss
	}
	if seen.Outcome == Stalled {
		seen.PathMTU = pathMTU(ctx, target.AddrPort(), seen.Route.MTU)
	}
	return seen
}

// gather knocks at the target's other ports and addresses, and traces a connection that has not opened.
func gather(ctx context.Context, target Target, opened bool) Observation {
	ports, addrs := make([]Outcome, len(target.OtherPorts)), make([]Outcome, len(target.OtherAddrs))
	var knocks sync.WaitGroup
	for i, port := range target.OtherPorts {
		knocks.Go(func() { ports[i] = Knock(ctx, netip.AddrPortFrom(target.Addr, port)) })
	}
	for i, addr := range target.OtherAddrs {
		knocks.Go(func() { addrs[i] = Knock(ctx, netip.AddrPortFrom(addr, target.Port)) })
	}
	var loss trace.Loss
	if !opened {
		loss = traceKnock(ctx, target)
	}
	knocks.Wait()
	evidence := Observation{Loss: loss, HostAnswers: slices.ContainsFunc(ports, Outcome.Answered)}
	if i := slices.Index(addrs, OK); i >= 0 {
		evidence.OtherAddr = target.OtherAddrs[i]
	}
	return evidence
}

func connect(ctx context.Context, target Target, opened *atomic.Bool) Observation {
	conn, outcome, reporter := dial(ctx, target.AddrPort())
	if conn == nil {
		return Observation{Outcome: outcome, Reporter: reporter}
	}
	defer conn.Close()
	opened.Store(true)
	return Converse(ctx, conn, target)
}

// Converse takes an open connection through the target's TLS handshake and request.
func Converse(ctx context.Context, conn net.Conn, target Target) Observation {
	if target.TLS.CA == "" {
		return Observation{Outcome: OK}
	}
	config, err := target.TLS.TLS()
	if err != nil {
		return failure(err)
	}
	config.ServerName = target.Addr.String()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	secure := tls.Client(conn, config)
	defer secure.Close()
	if err := secure.HandshakeContext(ctx); err != nil {
		return failure(err)
	}
	if target.Path == "" {
		return Observation{Outcome: OK}
	}
	return request(ctx, secure, target)
}

func request(ctx context.Context, conn net.Conn, target Target) Observation {
	const jumboFrame = 9000
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+target.AddrPort().String()+target.Path, nil)
	if err != nil {
		return failure(err)
	}
	req.Close = true
	req.Header.Set("X-Padding", strings.Repeat("x", jumboFrame))
	if err := req.Write(conn); err != nil {
		return failure(err)
	}
	reply, err := http.ReadResponse(bufio.NewReader(conn), req)
	if err != nil {
		return failure(err)
	}
	defer reply.Body.Close()
	seen := Observation{Outcome: OK, Ready: reply.StatusCode == http.StatusOK}
	if theirs, err := http.ParseTime(reply.Header.Get("Date")); err == nil && time.Since(theirs).Abs() > time.Minute {
		seen.Ahead = time.Since(theirs).Round(time.Minute)
	}
	return seen
}

func failure(err error) Observation {
	if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.DeadlineExceeded) {
		return Observation{Outcome: Stalled}
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err // Without the source port, which differs each time.
	}
	if invalid, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		err = invalid.Err
	}
	message, _, _ := strings.Cut(err.Error(), ": current time")
	return Observation{Outcome: TLSFailed, Error: message}
}
