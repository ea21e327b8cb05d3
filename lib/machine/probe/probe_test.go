package probe

import (
	"sync/atomic"
	"testing"
)

func TestLargestIsExactToTheByte(t *testing.T) {
	for _, most := range []int{leastMTU, 1500, 9001} {
		for _, limit := range []int{0, 575, 576, 577, 1279, 1400, 1459, 1460, 1499, 1500, 8950, 9001, 65535} {
			want := limit
			if limit < leastMTU || limit >= most {
				want = 0
			}
			var trials atomic.Int32
			got := Largest(leastMTU, most, func(size int) bool { trials.Add(1); return size <= limit })
			if got != want || trials.Load() > 3*32 {
				t.Errorf("a limit of %d, up to %d: got %d after %d trials", limit, most, got, trials.Load())
			}
		}
	}
}

func TestLargestFindsNoLimitOnAPathThatHeals(t *testing.T) {
	var trials atomic.Int32
	if got := Largest(leastMTU, 1500, func(size int) bool { return trials.Add(1) > 33 || size <= 1400 }); got != 0 {
		t.Errorf("got %d, a size that the path never had", got)
	}
}

// A route that has just gone has an MTU of 0.
func TestLargestTriesNothingBelowTheLeast(t *testing.T) {
	for _, most := range []int{0, 68, leastMTU - 16} {
		got := Largest(leastMTU, most, func(size int) bool {
			t.Errorf("up to %d: it tries %d", most, size)
			return true
		})
		if got != 0 {
			t.Errorf("up to %d: got %d", most, got)
		}
	}
}

func TestSteady(t *testing.T) {
	// "+" is good news, and any letter is bad.
	for seen, want := range map[string]string{
		"x+":       "xx",
		"+x+x+xx+": "++++++++",
		"+xxxx":    "+++xx",
		"+xyz":     "+++z",
		"x+x++":    "xxxx+",
	} {
		var steady Steady[rune]
		if steady.Known() || steady.Settled() {
			t.Fatal("it has a verdict before any probe")
		}
		got := ""
		for _, value := range seen {
			steady.Observe(value, value == '+')
			if got += string(steady.Value); steady.Settled() != (steady.Value == value) {
				t.Errorf("%s: after %s, Settled is %t", seen, got, steady.Settled())
			}
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", seen, got, want)
		}
	}
}
