package clustercheck

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// queue follows the objects that wait for a controller. A long one is no fault: only standing still counts.
type queue struct {
	// since is when each was first seen, or when another last left.
	since map[types.UID]time.Time
}

// see takes all that wait now.
func (q *queue) see(waiting []types.UID) {
	next, stayed := map[types.UID]time.Time{}, 0
	for _, uid := range waiting {
		if next[uid] = q.since[uid]; !next[uid].IsZero() {
			stayed++
		}
	}
	for uid, since := range next {
		if since.IsZero() || stayed < len(q.since) {
			next[uid] = time.Now()
		}
	}
	q.since = next
}

// still returns how long an object has stood still, which is zero for one that does not wait.
func (q *queue) still(uid types.UID) time.Duration {
	if since, waits := q.since[uid]; waits {
		return time.Since(since)
	}
	return 0
}
