package worker

import (
	"cmp"
	"context"
	"fmt"

	"leadline/lib/base/flags"
	"leadline/lib/base/reason"
	"leadline/lib/charm/unit"
	"leadline/lib/interfaces/control"
	"leadline/lib/juju"
	"leadline/lib/kube"
	"leadline/lib/node"
)

// CodeMasterUnavailable is a cluster in which no master's API is ready.
const CodeMasterUnavailable reason.Code = "master-unavailable"

type worker struct{ node.Node }

func (w *worker) readOptions(ctx context.Context) (err error) {
	w.Settings, err = unit.ReadSettings[node.Options](ctx, w.Unit)
	return err
}

// readCluster reads the masters' data. What cannot be read blocks, while its last good value and the other masters serve.
func (w *worker) readCluster(ctx context.Context) error {
	w.MembersUnknown = true
	relations, err := w.Require(ctx, control.Endpoint, "kubernetes-master")
	if err != nil {
		return err
	}
	w.Relation = relations[0]
	masters, err := w.Relation.RemoteApplication(ctx)
	if err != nil {
		return err
	}
	var serversErr error
	w.Servers, serversErr = control.ServerKey.ReadAll(ctx, w.Relation)
	if err := w.KeepServers(ctx); err != nil {
		return err
	}
	w.MembersUnknown = serversErr != nil || len(w.Servers) == 0
	cluster, found, clusterErr := control.ClusterKey.Read(ctx, w.Relation.Application(masters))
	if found {
		w.Credentials, found, err = juju.ReadGranted[control.Credentials](ctx, w.Hook, cluster.Secret)
		w.Cluster = cluster
	}
	if err = cmp.Or(err, clusterErr, serversErr); found {
		return flags.Usable(err)
	} else if err != nil {
		return err
	}
	if cause := w.mastersCause(); cause != nil {
		return cause
	}
	return reason.Waiting(CodeMasterUnavailable, "the leader of %s has yet to describe the cluster", masters)
}

func (w *worker) checkHost(ctx context.Context) error { return w.CheckHost(ctx, w.HostPlan()) }

func (w *worker) checkMasters(context.Context) error {
	listening := false
	for _, server := range w.Servers {
		if server.Value.Listening && server.Value.Cause == nil {
			return nil
		}
		listening = listening || server.Value.Listening
	}
	cause := w.mastersCause()
	if cause == nil {
		cause = reason.Waiting(CodeMasterUnavailable, "no master has joined the %s relation yet", control.Endpoint)
	}
	if listening {
		return flags.Usable(cause)
	}
	return cause
}

// mastersCause points at a master's own cause, a blocked one's for choice.
func (w *worker) mastersCause() (pointer *reason.Reason) {
	for _, server := range w.Servers {
		if cause := server.Value.Cause; cause != nil && (pointer == nil || cause.Level == reason.LevelBlocked) {
			pointer = reason.Waiting(CodeMasterUnavailable, "%s is %s: %s", server.Unit, cause.Level, cause.Summary).WithDetail("%v", cause)
		}
	}
	return pointer
}

// openPorts lets `juju expose` open the range of NodePort Services.
func (w *worker) openPorts(ctx context.Context) error {
	span := juju.PortRange(fmt.Sprintf("%d-%d", kube.FirstNodePort, kube.LastNodePort))
	return w.SetPorts(ctx, span+"/tcp", span+"/udp")
}

func (w *worker) publish(ctx context.Context, _ flags.Report, cause *reason.Reason) error {
	if w.Relation.ID == "" || w.Member.Node == "" {
		return nil
	}
	w.Member.Cause = cause.Brief()
	return control.RegistrationKey.Write(ctx, w.Relation.Mine(), w.Member)
}
