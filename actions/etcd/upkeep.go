package etcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"leadline/lib/base/display"
	"leadline/lib/etcd/etcdadmin"
	"leadline/lib/juju"
)

// report is what one member said of itself, or why it said nothing.
type report struct {
	member etcdadmin.Member
	status etcdadmin.Status
	err    error
}

func (o runner) survey(ctx context.Context, list etcdadmin.MemberList) []report {
	reports := make([]report, len(list.Members))
	for i, member := range list.Members {
		status, err := o.StatusOf(ctx, member)
		if err != nil {
			err = fmt.Errorf("%s: %w", member, err)
		}
		reports[i] = report{member: member, status: status, err: err}
	}
	return reports
}

func (o runner) health(ctx context.Context, local etcdadmin.Client) (juju.Results, error) {
	list, failure := local.MemberList(ctx)
	if failure != nil {
		cluster, err := o.Cluster(ctx)
		failure = errors.Join(fmt.Errorf("this member has no quorum: %w", failure), err)
		list = cluster.MemberList(cluster.Generation(cluster.Cluster))
	} else if alarms, err := describeAlarms(ctx, local, list); err != nil || alarms != "" {
		failure = cmp.Or(err, errors.New(alarms))
	}
	rows := display.Table{{"MEMBER", "ID", "URL", "ROLE", "VERSION", "REVISION", "SIZE", "IN USE"}}
	for _, r := range o.survey(ctx, list) {
		row := []string{r.member.String(), r.member.ID.String(), cmp.Or(r.member.ClientURL, "-")}
		if failure = errors.Join(failure, r.err); r.err != nil {
			rows = append(rows, append(row, "down", "-", "-", "-", "-"))
			continue
		}
		s := r.status
		rows = append(rows, append(row, s.Role(), s.Version, strconv.FormatInt(s.Revision, 10), size(s.Size), size(s.InUse)))
	}
	return juju.Results{"members": rows.String(), "healthy": strconv.FormatBool(failure == nil)}, failure
}

func (o runner) compact(ctx context.Context, local etcdadmin.Client) (juju.Results, error) {
	params, paramsErr := juju.Params[struct {
		Revision int64 `json:"revision"`
		Physical bool  `json:"physical"`
	}](ctx, o.Hook)
	status, statusErr := local.Status(ctx)
	if err := cmp.Or(paramsErr, statusErr); err != nil {
		return nil, err
	}
	revision := cmp.Or(params.Revision, status.Revision)
	if revision > status.Revision {
		return nil, fmt.Errorf("revision %d is in the future: the cluster is at %d", revision, status.Revision)
	}
	if err := local.Compact(ctx, revision, params.Physical); err != nil {
		return nil, err
	}
	return juju.Results{"revision": strconv.FormatInt(revision, 10)}, nil
}

func (o runner) defrag(ctx context.Context, local etcdadmin.Client) (juju.Results, error) {
	list, err := local.MemberList(ctx)
	if err != nil {
		return nil, err
	}
	reports := o.survey(ctx, etcdadmin.MemberList{Members: list.Voters()})
	if i := slices.IndexFunc(reports, func(r report) bool { return r.err != nil }); i >= 0 {
		return nil, fmt.Errorf("nothing was changed, since pausing another member could cost quorum: %w", reports[i].err)
	}
	if i := slices.IndexFunc(reports, func(r report) bool { return r.status.Leader == r.status.ID }); i >= 0 {
		reports = slices.Concat(reports[:i], reports[i+1:], reports[i:i+1])
	}
	rows := display.Table{{"MEMBER", "BEFORE", "AFTER"}}
	for _, r := range reports {
		o.Progress(ctx, "defragmenting %s", r.member)
		after, err := o.defragment(ctx, r.member)
		if err != nil {
			return juju.Results{"members": rows.String()}, fmt.Errorf("stopped at %s: %w", r.member, err)
		}
		rows.Add(r.member.String(), size(r.status.Size), size(after.Size))
	}
	return juju.Results{"members": rows.String()}, nil
}

// defragment returns once the member serves again: a member list needs it to have caught up.
func (o runner) defragment(ctx context.Context, listed etcdadmin.Member) (etcdadmin.Status, error) {
	member, err := o.Connect(listed)
	if err != nil {
		return etcdadmin.Status{}, err
	}
	defer member.Close()
	if err := member.Defragment(ctx); err != nil {
		return etcdadmin.Status{}, err
	}
	if _, err := member.MemberList(ctx); err != nil {
		return etcdadmin.Status{}, err
	}
	return member.Status(ctx)
}

func describeAlarms(ctx context.Context, local etcdadmin.Client, list etcdadmin.MemberList) (string, error) {
	alarms, err := local.Alarms(ctx)
	lines := make([]string, len(alarms))
	for i, alarm := range alarms {
		lines[i] = alarm.Kind + " alarm on " + list.Describe(alarm.Member)
	}
	return strings.Join(lines, "\n"), err
}

func (runner) listAlarms(ctx context.Context, local etcdadmin.Client) (juju.Results, error) {
	list, err := local.MemberList(ctx)
	if err != nil {
		return nil, err
	}
	alarms, err := describeAlarms(ctx, local, list)
	if err != nil {
		return nil, err
	}
	return juju.Results{"alarms": cmp.Or(alarms, "none")}, nil
}

func (o runner) disarm(ctx context.Context, local etcdadmin.Client) (juju.Results, error) {
	list, err := local.MemberList(ctx)
	if err != nil {
		return nil, err
	}
	for _, r := range o.survey(ctx, list) {
		if s := r.status; s.Quota > 0 && s.Size >= s.Quota {
			return nil, fmt.Errorf("%s still has %s, and the quota is %s: run compact and defrag, or raise the option quota", r.member, size(s.Size), size(s.Quota))
		}
	}
	alarms, err := local.Alarms(ctx)
	for _, alarm := range alarms {
		err = cmp.Or(err, local.Disarm(ctx, alarm))
	}
	if err != nil {
		return nil, err
	}
	return juju.Results{"disarmed": strconv.Itoa(len(alarms))}, nil
}
