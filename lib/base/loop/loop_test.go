package loop_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"leadline/lib/base/loop"
)

func TestATaskEndsBeforeTheNextBegins(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var task loop.Task
		var events []string
		task.Stop()
		for _, name := range []string{"a", "b"} {
			task.Replace(t.Context(), func(ctx context.Context) {
				events = append(events, name+" begins")
				<-ctx.Done()
				time.Sleep(time.Second)
				events = append(events, name+" ends")
			})
		}
		task.Stop()
		if want := []string{"a begins", "a ends", "b begins", "b ends"}; !slices.Equal(events, want) {
			t.Errorf("got %q, want %q", events, want)
		}
	})
}

func TestASignalCutsOnePauseShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 13*time.Second)
		defer cancel()
		signal, start := make(chan struct{}, 1), time.Now()
		time.AfterFunc(7*time.Second, func() { loop.Nudge(signal) })
		var seconds []float64
		loop.RepeatOr(ctx, signal, func() time.Duration {
			seconds = append(seconds, time.Since(start).Seconds())
			return 5 * time.Second
		})
		if want := []float64{0, 5, 7, 12}; !slices.Equal(seconds, want) || time.Since(start) != 13*time.Second {
			t.Errorf("steps at %v, want %v; ended after %v", seconds, want, time.Since(start))
		}
	})
}
