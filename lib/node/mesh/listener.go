package mesh

import (
	"context"
	"net/netip"
	"sync"
	"time"

	"leadline/lib/machine/probe"
	"leadline/lib/machine/trace"
)

const (
	// heardWithin is longer than the pause between the rounds of a node whose echoes fail.
	heardWithin = 3 * time.Second
	// callBackLife is how long the outcome of a call-back is passed on.
	callBackLife = 10 * time.Second
	// callBackRest is the least time between two call-backs to one node.
	callBackRest = time.Second
)

// listener remembers whose echoes have arrived, and calls back those who ask.
type listener struct {
	// callBack opens the kubelet port of the node with this address in the overlay.
	callBack func(ctx context.Context, gateway netip.Addr) probe.Observation

	mu      sync.Mutex
	callers map[netip.Addr]*caller
}

type caller struct {
	heard    time.Time
	calling  bool
	calledAt time.Time
	outcome  probe.Outcome
	loss     loss
}

func (l *listener) hear(ctx context.Context, from netip.Addr, callBack bool) probe.Outcome {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.callers[from]
	if c == nil {
		c = &caller{}
		l.callers[from] = c
	}
	c.heard = time.Now()
	if !callBack {
		return probe.Unknown
	}
	if !c.calling && time.Since(c.calledAt) > callBackRest {
		c.calling = true
		go func() {
			seen := l.callBack(ctx, from)
			l.mu.Lock()
			defer l.mu.Unlock()
			c.calling, c.calledAt, c.outcome = false, time.Now(), seen.Outcome
			if c.loss.observe(seen.Loss); seen.Loss.Here() {
				c.outcome = probe.LostThere
			}
		}()
	}
	if time.Since(c.calledAt) > callBackLife {
		return probe.Unknown
	}
	return c.outcome
}

func (l *listener) heard(from netip.Addr) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.callers[from]
	return c != nil && time.Since(c.heard) < heardWithin
}

// lost returns how the call-backs to a node are lost on this machine, while it asks for them.
func (l *listener) lost(to netip.Addr) trace.Loss {
	l.mu.Lock()
	defer l.mu.Unlock()
	if c := l.callers[to]; c != nil && time.Since(c.calledAt) < callBackLife {
		return c.loss.steady.Value
	}
	return trace.Loss{}
}

// forget drops those who have gone quiet.
func (l *listener) forget() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for from, c := range l.callers {
		if time.Since(c.heard) > time.Minute {
			delete(l.callers, from)
		}
	}
}
