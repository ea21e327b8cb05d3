//go:build scenario && soak

package scenarios

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"leadline/tests/lab"
	"leadline/tests/saboteur"
)

var (
	seedsFlag   = flag.String("seeds", "1-150", "the saboteur's `seeds`, as in 7,20-29")
	workersFlag = flag.Int("workers", fleetWorkers, "how many workers the saboteur damages at once")
)

// target is what a seed damages.
type target string

const (
	aWorker   target = "worker"
	theLeader target = "master"
	theAPI    target = "API"
)

// targetOf favours workers, whose seeds run side by side.
func targetOf(seed int) target {
	switch roll := saboteur.Roll(seed, "target") % 100; {
	case roll < 6:
		return theLeader
	case roll < 16:
		return theAPI
	}
	return aWorker
}

func parseSeeds(text string) (seeds []int, err error) {
	for part := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.Atoi(from)
		last, lastErr := strconv.Atoi(to)
		if firstErr != nil || lastErr != nil || last < first {
			return nil, fmt.Errorf("%q is neither a seed nor a range of them", part)
		}
		for seed := first; seed <= last; seed++ {
			seeds = append(seeds, seed)
		}
	}
	return seeds, nil
}

// TestSoakSaboteur damages one thing for each seed, and requires the status to agree with the oracle.
func TestSoakSaboteur(t *testing.T) {
	seeds, err := parseSeeds(*seedsFlag)
	if err != nil {
		t.Fatal(err)
	}
	needLab(t)
	suite.deployed = ""
	queue, total := &seedQueue{seeds: seeds}, &tally{began: time.Now(), seeds: map[class][]int{}}
	if !*reuse {
		fresh(t, 0) // The outside lives on the lab's switch, and outlasts each cluster.
	}
	outsideURL := attach(t).serveOutside()
	for deploy := !*reuse; len(queue.seeds) > 0 && t.Context().Err() == nil; deploy = true {
		c := attach(t)
		if deploy {
			c = fresh(t, *workersFlag+2)
			c.deployWorkers(1, lab.ID(*workersFlag+1))
		}
		c.waitActive()
		newArena(c, outsideURL, total).play(queue)
	}
	total.report(t)
}

// seedQueue hands out the seeds that are left.
type seedQueue struct {
	mu    sync.Mutex
	seeds []int
}

func (q *seedQueue) take(targets ...target) (seed int, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	at := slices.IndexFunc(q.seeds, func(seed int) bool { return slices.Contains(targets, targetOf(seed)) })
	if at < 0 {
		return 0, false
	}
	seed = q.seeds[at]
	q.seeds = slices.Delete(q.seeds, at, at+1)
	return seed, true
}

// play runs seeds until none is left, or the cluster has to be built again.
func (a *arena) play(queue *seedQueue) {
	ctx, stop := context.WithCancel(a.t.Context())
	var watching, lanes sync.WaitGroup
	defer watching.Wait()
	defer stop()
	watching.Go(func() { a.watch(ctx) })

	// run reports whether the lane is still fit for use.
	run := func(on kubeNode, targets ...target) bool {
		for {
			seed, ok := queue.take(targets...)
			if !ok {
				return true
			}
			if !a.runSeed(ctx, seed, on) {
				return false
			}
		}
	}
	// A worker that does not recover is left out, and the others go on.
	lost := make(chan kubeNode, len(a.victims))
	for _, victim := range a.victims {
		lanes.Go(func() {
			if !run(victim, aWorker) {
				lost <- victim
			}
		})
	}
	lanes.Wait()
	if len(lost) == 0 {
		run(a.victims[0], theLeader, theAPI)
	}
}

// tally counts the seeds of each class.
type tally struct {
	began time.Time
	mu    sync.Mutex
	seeds map[class][]int
}

func (y *tally) add(seed int, of class) {
	y.mu.Lock()
	defer y.mu.Unlock()
	y.seeds[of] = append(y.seeds[of], seed)
}

func (y *tally) report(t *testing.T) {
	all := 0
	for _, seeds := range y.seeds {
		all += len(seeds)
	}
	t.Logf("%d seeds in %s", all, time.Since(y.began).Round(time.Second))
	for _, of := range []class{harmless, repaired, named, unexplained, missed, falseBlock, notCaused} {
		seeds := slices.Sorted(slices.Values(y.seeds[of]))
		t.Logf("%-20s %3d %3.0f%%", of, len(seeds), 100*float64(len(seeds))/float64(max(all, 1)))
		if len(seeds) > 0 && (of == missed || of == falseBlock || of == notCaused) {
			t.Errorf("%s: replay with -seeds %s", of, strings.ReplaceAll(strings.Trim(fmt.Sprint(seeds), "[]"), " ", ","))
		}
	}
}
