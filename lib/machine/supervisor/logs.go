package supervisor

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/canonical/pebble/client"
)

// lastRun is how far back a log speaks of a program that keeps exiting, and not of an earlier life.
const lastRun = 2 * time.Minute

// LastError implements Daemon.
func (p Pebble) LastError(ctx context.Context, name string) string {
	return lastError(p.logSince(ctx, name, time.Now().Add(-lastRun)))
}

// LastErrorAbout returns a service's last error line since a time that holds any of the
// words, or its last error line of all if none are given. It is "" if there is none.
func (p Pebble) LastErrorAbout(ctx context.Context, service string, since time.Time, words ...string) string {
	return lastErrorAbout(p.logSince(ctx, service, since), words)
}

func lastErrorAbout(lines, wanted []string) string {
	for _, line := range slices.Backward(lines) {
		holds := func(word string) bool { return strings.Contains(line, word) }
		if (len(wanted) == 0 || slices.ContainsFunc(wanted, holds)) && isError(line) {
			return words(line)
		}
	}
	return ""
}

// logSince reads all that Pebble keeps, which is a service's last 100 KiB.
func (p Pebble) logSince(ctx context.Context, name string, since time.Time) []string {
	const all = -1
	if !p.listens(ctx) {
		return nil
	}
	since = since.Truncate(time.Millisecond) // As Pebble does.
	lines, _ := call(ctx, p, callTimeout, func(c *client.Client) (lines []string, err error) {
		err = c.Logs(&client.LogsOptions{Services: []string{name}, N: all, WriteLog: func(entry client.LogEntry) error {
			if !entry.Time.Before(since) {
				lines = append(lines, entry.Message)
			}
			return nil
		}})
		return lines, err
	})
	return joinValues(lines)
}

// joinValues puts klog's values of several lines, which stand between "=<" and " >", on the line that they belong to.
func joinValues(lines []string) (joined []string) {
	var value []string
	for _, line := range lines {
		switch open := len(joined) > 0 && strings.HasSuffix(strings.TrimSpace(joined[len(joined)-1]), "=<"); {
		case open && strings.HasPrefix(line, "\t"):
			value = append(value, strings.TrimSpace(line))
		case open && strings.HasPrefix(line, " >"):
			head := strings.TrimSuffix(strings.TrimSpace(joined[len(joined)-1]), "<")
			joined[len(joined)-1], value = head+strconv.Quote(strings.Join(value, "\n"))+line[len(" >"):], nil
		default:
			joined, value = append(joined, line), nil
		}
	}
	return joined
}
