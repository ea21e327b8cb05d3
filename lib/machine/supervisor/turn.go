package supervisor

import (
	"context"
	"time"
)

// DownAfter is how long a program must fail every check, while it is refused its turn,
// to count as down. Two that need new settings to recover would else wait for each other.
const DownAfter = 3 * time.Minute

// permit returns nil if a program may be restarted now. A failed check alone does
// not let it skip its Permit, since a program that is slow still serves.
func (s *Supervisor) permit(ctx context.Context, j *job) error {
	if j.Permit == nil {
		return nil
	}
	if s.Daemon.Check(ctx, j.record.Health) == nil {
		j.FailingSince = time.Time{}
		return j.Permit(ctx)
	}
	if state, err := s.Daemon.State(ctx, j.Name); err == nil && (state != Running || j.Relapsed) {
		return nil
	}
	refusal := j.Permit(ctx)
	if j.FailingSince.IsZero() {
		j.FailingSince = s.Now()
	}
	if s.Now().Sub(j.FailingSince) >= DownAfter {
		return nil
	}
	return refusal
}
