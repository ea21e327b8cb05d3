package supervisor

import (
	"context"
	"errors"
	"time"

	"leadline/lib/base/reason"
)

const (
	// quoteAfter is how long a program may be unhealthy before its status says why.
	quoteAfter = 10 * time.Second
	// blockAfter is how long one that was healthy may stay unhealthy before a person is called.
	blockAfter = 40 * time.Second
)

// unwell is the reason for a program that runs and fails its health check.
func (s *Supervisor) unwell(ctx context.Context, j *job, symptom error) error {
	if j.UnwellSince.IsZero() {
		j.UnwellSince = s.Now()
	}
	if Silent.On(s.Paths, j.Name) {
		return reason.Waiting(CodeSilent, "%s runs and does not answer", j.Name).WithDetail("It is restarted, unless it is busy or waits for the disk.")
	}
	// Pebble may have started it again meanwhile.
	_, started, _ := s.Daemon.Started(ctx, j.Name)
	lasted := min(s.Now().Sub(j.UnwellSince), s.Now().Sub(started))
	silent, wasHealthy := errors.Is(symptom, ErrSilent), served.On(s.Paths, j.Name)
	switch {
	case silent && wasHealthy:
		// Whether it hangs or is slow is for the agent to find out.
		return reason.Waiting(CodeStarting, "%s runs and does not answer", j.Name).WithDetail("%v", symptom)
	case lasted < quoteAfter:
		return reason.Waiting(CodeStarting, "%s runs and is not healthy yet", j.Name).WithDetail("%v", symptom)
	}
	why := symptom.Error()
	logged := s.Daemon.LastErrorAbout(ctx, j.Name, j.UnwellSince.Add(-quoteAfter))
	if _, own := errors.AsType[explained](symptom); !own && !errors.Is(symptom, errUnreached) && logged != "" {
		why = logged
	}
	cause := reason.Waiting(CodeStarting, "%s runs and is not healthy yet: %s", j.Name, why)
	if wasHealthy && lasted >= blockAfter {
		cause = reason.Blocked(CodeStarting, "%s is no longer healthy: %s", j.Name, why)
	}
	if logged == "" {
		return cause.WithDetail("%v", symptom)
	}
	return cause.WithDetail("%v; its last error is: %s", symptom, logged)
}

// awaitsTurn is the reason for a hung program whose Permit refuses.
func awaitsTurn(name string, refusal error) error {
	return reason.Waiting(CodeSilent, "%s does not answer, and waits for its turn to restart", name).WithDetail("%v", refusal)
}
