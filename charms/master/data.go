package master

import (
	"cmp"
	"context"

	"leadline/lib/base/flags"
	"leadline/lib/base/layout"
	"leadline/lib/base/reason"
	"leadline/lib/controlplane"
	"leadline/lib/controlplane/ownership"
	"leadline/lib/machine/supervisor"
)

const (
	// CodeDataEmpty is an etcd that has none of the cluster's data.
	CodeDataEmpty reason.Code = "data-empty"
	// CodeDataForeign is an etcd that holds another cluster's data.
	CodeDataForeign reason.Code = "data-foreign"
)

// openEtcd connects to one of the members that answer.
func (m master) openEtcd(ctx context.Context, etcd etcdReach) (ownership.Store, error) {
	store, err := ownership.Etcd{URLs: etcd.reached, TLS: etcd.tls}.Open(ctx, m.dial)
	return store, unread(err)
}

// unread is the reason for a call to etcd that failed.
func unread(err error) error {
	if cause := reason.Of(err); cause != nil && cause.Code == reason.Unexpected {
		return reason.Waiting(CodeEtcdUnavailable, "cannot tell whose data etcd holds: %v", err).WithDetail("%v", err)
	}
	return err
}

// checkData lets the API server run on the cluster's own data alone: it returns etcd only once that has
// shown this hook such data. While etcd does not say whose it is, the API server is neither started nor stopped.
func (m master) checkData(ctx context.Context, c cluster, link etcdLink, answering flags.Optional[etcdReach]) (*etcdReach, error) {
	etcd := etcdReach{link, answering.Value.reached}
	verdict, mark, err := m.judgeData(ctx, c.plane.Keys, etcd)
	err = cmp.Or(err, ownership.Watch{Cluster: c.plane.Keys.Owner(), Etcd: ownership.Etcd{URLs: etcd.urls(), TLS: etcd.tls}}.Save(m.Paths))
	switch {
	case verdict.Wrong():
		return nil, cmp.Or(halt(ctx, m.Services), wrongData(verdict, mark).Err())
	case verdict.Ours() && c.plane.Keys.Opens(mark):
		return &etcd, flags.Usable(cmp.Or(err, noteOldKeys(c.plane.Keys, mark)))
	case verdict.Ours():
		err = m.takeNewerKeys(ctx, c, mark)
	}
	if m.Services.Started(controlplane.APIServer) {
		return nil, flags.Usable(err)
	}
	return nil, err
}

func (m master) judgeData(ctx context.Context, keys controlplane.Keys, etcd etcdReach) (ownership.Verdict, ownership.Mark, error) {
	store, err := m.openEtcd(ctx, etcd)
	if err != nil {
		return ownership.Unknown, ownership.Mark{}, err
	}
	defer store.Close()
	verdict, mark, err := keys.Owner().Judge(ctx, store)
	if verdict == ownership.Unmarked || verdict == ownership.Own && keys.Opens(mark) && mark.Rotated.Before(keys.Rotations.Began) {
		err = keys.Mark().Write(ctx, store)
	}
	return verdict, mark, unread(err)
}

func wrongData(verdict ownership.Verdict, mark ownership.Mark) *reason.Reason {
	if verdict == ownership.Empty {
		return reason.Blocked(CodeDataEmpty, "etcd has none of this cluster's data").
			WithFix("relate the etcd that has it, restore a snapshot, or run start-afresh")
	}
	return reason.Blocked(CodeDataForeign, "etcd holds %s", whose(mark)).WithFix("relate this cluster's own etcd, or restore its snapshot")
}

func whose(mark ownership.Mark) string {
	if mark.Name == "" {
		return "another cluster's data"
	}
	return "another cluster, " + mark.Name
}

// halt ends the control plane at once: an API server that is asked to stop serves its watches for seconds more.
// Pods go on running.
func halt(ctx context.Context, services *supervisor.Supervisor) error {
	var running []string
	for _, program := range []string{controlplane.APIServer, controlplane.ControllerManager, controlplane.Scheduler} {
		if services.Started(program) {
			running = append(running, program)
		}
	}
	if len(running) == 0 {
		return nil
	}
	return services.Kill(ctx, running...)
}

// GuardData is the agent's part of checkData. A halt changes the agent's report, which wakes the charm.
func GuardData(ctx context.Context, paths layout.Paths) {
	services := &supervisor.Supervisor{Daemon: supervisor.Pebble{Paths: paths}, Paths: paths}
	guard := ownership.Guard{Paths: paths, Dial: ownership.Dial, Halt: func(ctx context.Context) error { return halt(ctx, services) }}
	guard.Run(ctx)
}
