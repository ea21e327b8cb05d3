package etcdbackup

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"leadline/lib/base/disk"
)

// Retention says which scheduled snapshots stay.
type Retention struct {
	// Newest is how many of the last ones.
	Newest int `json:"newest"`
	// Days is for how many days before the last the day's last one. A day with none does not count.
	Days int `json:"days,omitempty"`
}

// scheduledBy returns the scheduled entries but those that a wrong clock has dated in the future.
func scheduledBy(now time.Time, entries []Entry) []Entry {
	return slices.DeleteFunc(Only(Scheduled, entries), func(e Entry) bool { return e.inFuture(now) })
}

// dailies splits entries into the last of each day in UTC, and the rest.
func dailies(entries []Entry) (last, rest []Entry) {
	for i, entry := range entries {
		if i+1 < len(entries) && entries[i+1].Taken.Format(time.DateOnly) == entry.Taken.Format(time.DateOnly) {
			rest = append(rest, entry)
		} else {
			last = append(last, entry)
		}
	}
	return last, rest
}

func (r Retention) expired(entries []Entry, now time.Time) []Entry {
	scheduled := scheduledBy(now, entries)
	days, _ := dailies(scheduled)
	days = days[max(len(days)-r.Days-1, 0):]
	return slices.DeleteFunc(scheduled[:max(len(scheduled)-r.Newest, 0)], func(e Entry) bool { return slices.Contains(days, e) })
}

// Reserve returns what scheduled snapshots leave free beside a database: room for etcd's log, and to defragment.
func Reserve(database int64) int64 { return 2*headroom + database }

// Free returns the bytes that are left on the folder's disk.
func (f Folder) Free() (int64, error) {
	var usage unix.Statfs_t
	if err := unix.Statfs(string(f), &usage); err != nil {
		return 0, fmt.Errorf("cannot use %s: %w", f, err)
	}
	// A file system of no fixed size reports none.
	if usage.Blocks == 0 {
		return 1 << 60, nil
	}
	return int64(usage.Bavail) * usage.Frsize, nil
}

// Yield deletes scheduled snapshots until the reserve is free, and they take no more than is
// free beyond it. Dailies go last, the oldest first, and the newest snapshot never.
// It returns how many went, and what is free after that.
func (f Folder) Yield(free, reserve int64, now time.Time) (deleted int, left int64, err error) {
	entries, err := f.List()
	days, rest := dailies(scheduledBy(now, entries))
	spare := slices.Concat(rest, days[:max(len(days)-1, 0)])
	var used int64
	for _, entry := range spare {
		used += entry.Size
	}
	for _, entry := range spare {
		if free-reserve >= used {
			break
		}
		err = errors.Join(err, disk.Remove(f.Path(entry.Name)))
		free, used, deleted = free+entry.Size, used-entry.Size, deleted+1
	}
	return deleted, free, err
}
