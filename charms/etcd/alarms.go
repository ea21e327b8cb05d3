package etcd

import (
	"context"
	"strings"

	"github.com/dustin/go-humanize"

	"leadline/lib/base/flags"
	"leadline/lib/base/reason"
	"leadline/lib/etcd/etcdadmin"
)

const (
	// CodeNoSpace is a database that has reached its quota.
	CodeNoSpace reason.Code = "etcd-no-space"
	// CodeAlarm is any other alarm.
	CodeAlarm reason.Code = "etcd-alarm"
)

// largestWrite is etcd's limit on a request. The alarm is raised by the write that would pass
// the quota, so a database with less room than this may be as full as ever.
const largestWrite = 1536 << 10

func checkAlarms(ctx context.Context, q quorum, list flags.Optional[etcdadmin.MemberList]) error {
	alarms, err := q.local.Alarms(ctx)
	if err != nil || len(alarms) == 0 {
		return err
	}
	if alarm := alarms[0]; alarm.Kind != etcdadmin.NoSpace {
		return reason.Blocked(CodeAlarm, "%s alarm on %s stops all writes", alarm.Kind, list.Value.Describe(alarm.Member)).WithFix("remove that unit, then run alarm-disarm")
	}
	return q.whyNoSpace(ctx)
}

// whyNoSpace names the step that is left, since the alarm outlasts its cause.
func (q *quorum) whyNoSpace(ctx context.Context) error {
	if full(q.status) {
		return noSpace(q.status)
	}
	for _, voter := range q.list.Voters() {
		if voter.ID == q.status.ID || !q.present(voter.Unit()) {
			continue
		}
		switch theirs, err := q.StatusOf(ctx, voter); {
		case err != nil || !full(theirs):
		case theirs.Quota < q.status.Quota:
			return reason.Waiting(CodeNoSpace, "NOSPACE alarm: %s has yet to restart with the new quota", voter)
		default:
			return noSpace(theirs)
		}
	}
	return reason.Blocked(CodeNoSpace, "NOSPACE alarm still stops writes, with room again (%s of quota %s)", size(q.status.Size), size(q.status.Quota)).
		WithFix("juju run %s alarm-disarm", q.name)
}

func full(s etcdadmin.Status) bool { return s.Size+largestWrite > s.Quota }

func noSpace(s etcdadmin.Status) error {
	return reason.Blocked(CodeNoSpace, "NOSPACE alarm: %s (%s in use) of quota %s", size(s.Size), size(s.InUse), size(s.Quota)).
		WithFix("raise quota or run compact, defrag; then alarm-disarm")
}

func size(bytes int64) string { return strings.ReplaceAll(humanize.IBytes(uint64(bytes)), " ", "") }
