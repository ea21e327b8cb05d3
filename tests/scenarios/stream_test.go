//go:build scenario

package scenarios

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"
)

// stream begins a call ten times a second, whether or not the last has ended.
type stream struct {
	stop func()

	mu sync.Mutex
	// attempts are in the order in which the calls ended.
	attempts []attempt
}

type attempt struct {
	began, ended time.Time
	err          error
}

func (c *cluster) stream(call func(context.Context) error) *stream {
	var calls sync.WaitGroup
	ctx, cancel := context.WithCancel(c.t.Context())
	s := &stream{stop: func() { cancel(); calls.Wait() }}
	calls.Go(func() {
		for tick := time.Tick(100 * time.Millisecond); ctx.Err() == nil; <-tick {
			calls.Go(func() {
				began := time.Now()
				err := call(c.t.Context())
				s.mu.Lock()
				defer s.mu.Unlock()
				s.attempts = append(s.attempts, attempt{began, time.Now(), err})
			})
		}
	})
	c.t.Cleanup(s.stop)
	return s
}

// answered counts the calls that began after a time, and have succeeded.
func (s *stream) answered(after time.Time) (count int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, o := range s.attempts {
		if o.err == nil && o.began.After(after) {
			count++
		}
	}
	return count
}

// waitSteady waits until each stream has had as many new answers as a period brings.
func (c *cluster) waitSteady(period time.Duration, streams ...*stream) {
	c.t.Helper()
	since, want := time.Now(), int(10*period.Seconds())
	c.eventually(fmt.Sprint("answers for ", period), unhurried, func() error {
		for _, s := range streams {
			if got := s.answered(since); got < want {
				return fmt.Errorf("%d of %d have come; the failures are %.300v", got, want, s.failuresAfter(since))
			}
		}
		return nil
	})
}

// end returns the longest time between two answers, and when that was over.
func (s *stream) end() (gap time.Duration, back time.Time) {
	s.stop()
	answers := slices.DeleteFunc(slices.Clone(s.attempts), func(o attempt) bool { return o.err != nil })
	for i := 1; i < len(answers); i++ {
		if pause := answers[i].ended.Sub(answers[i-1].ended); pause > gap {
			gap, back = pause, answers[i].ended
		}
	}
	return gap, back
}

// failuresAfter returns the errors of the calls that began after a time.
func (s *stream) failuresAfter(after time.Time) (failures []error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, o := range s.attempts {
		if o.err != nil && o.began.After(after) {
			failures = append(failures, fmt.Errorf("at %s: %w", o.began.Format("15:04:05.0"), o.err))
		}
	}
	return failures
}
