package agent

import (
	"context"
	"errors"
	"time"

	"leadline/lib/base/loop"
	"leadline/lib/machine/supervisor"
)

const (
	// stoppedLimit is how long a process may be stopped, or without its socket. It outlasts Pebble's wait for one to end.
	stoppedLimit = 8 * time.Second
	// silenceLimit is how long one question may go unanswered. etcd without quorum says so well within it.
	silenceLimit = 30 * time.Second
	// idleShare is the part of a core that a program's timers use with nothing to do.
	idleShare = 0.1
)

// Why a program is restarted.
const (
	faultStopped  = "was stopped by a signal"
	faultSilent   = "did not answer"
	faultNoSocket = "had lost its socket"
)

// silence is what came of one patient question.
type silence int

const (
	answered silence = iota
	// silentBusy is a program that works, or waits for a core or a disk. A restart would only add to that.
	silentBusy
	silentIdle
)

// run is what has been seen of one process of a program.
type run struct {
	pid                     int
	served                  bool
	stoppedSince, deafSince time.Time
	// asking is set while a question is out, and found is what came of the last.
	asking chan silence
	found  silence

	killed, marked bool
	marks          [2]bool
}

// observe takes in one look at the process, with the result of its health check.
func (r *run) observe(ctx context.Context, s system, health supervisor.Health, stopped bool, symptom error) {
	r.served = r.served || symptom == nil
	deaf := r.served && health.Socket != "" && supervisor.NoListener(symptom)
	r.stoppedSince, r.deafSince = holdsSince(stopped, r.stoppedSince), holdsSince(deaf, r.deafSince)
	if stopped || !errors.Is(symptom, supervisor.ErrSilent) {
		r.asking, r.found = nil, answered
		return
	}
	select {
	case r.found = <-r.asking:
		r.asking = nil
	default:
	}
	if r.asking == nil {
		result := make(chan silence, 1)
		r.asking = result
		go func() { result <- askPatiently(ctx, s, health, r.pid) }()
	}
}

func holdsSince(holds bool, since time.Time) time.Time {
	switch {
	case !holds:
		return time.Time{}
	case since.IsZero():
		return time.Now()
	}
	return since
}

// askPatiently waits long for an answer, and watches what the process does meanwhile.
func askPatiently(ctx context.Context, s system, health supervisor.Health, pid int) silence {
	ctx, cancel := context.WithCancel(ctx)
	symptom := make(chan error, 1)
	go func() {
		defer cancel()
		symptom <- s.checkWithin(health, ctx, silenceLimit)
	}()
	first, looks, onDisk := s.activity(pid), 0, false
	last := first
	for loop.Sleep(ctx, loop.Busy) {
		last, looks = s.activity(pid), looks+1
		onDisk = onDisk || last.OnDisk
	}
	// With few looks it was the agent, or the whole machine, that stood still.
	watched := time.Duration(looks)*loop.Busy > silenceLimit*2/3
	switch {
	case !errors.Is(<-symptom, supervisor.ErrSilent):
		return answered
	case !watched || onDisk || (last.Demand-first.Demand).Abs().Seconds() > idleShare*silenceLimit.Seconds():
		return silentBusy
	}
	return silentIdle
}

func (r *run) silent() bool { return !r.stoppedSince.IsZero() || r.found != answered }

// fault says why the process must be restarted, or is "".
func (r *run) fault() string {
	lasted := func(since time.Time) bool { return !since.IsZero() && time.Since(since) >= stoppedLimit }
	switch {
	case lasted(r.stoppedSince):
		return faultStopped
	case lasted(r.deafSince):
		return faultNoSocket
	case r.found == silentIdle:
		return faultSilent
	}
	return ""
}
