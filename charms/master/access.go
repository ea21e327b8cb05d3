package master

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"leadline/lib/base/flags"
	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
	"leadline/lib/controlplane"
	"leadline/lib/kube"
	"leadline/lib/kube/access"
	"leadline/lib/node/enrol"
)

// CodeAccessPending is an API server that does not go by the list of who is let in yet.
const CodeAccessPending reason.Code = "access-pending"

// enforceAccess has this master's API server refuse what is revoked, from its first
// request on. While the ledger cannot be read, the last rules stay in force.
func (m master) enforceAccess(ctx context.Context, settings controlplane.Settings) error {
	plane := controlplane.Plane{Unit: m.Unit, Settings: settings}
	editor, err := controlplane.OpenAccess(ctx, m.Unit)
	if errors.Is(err, controlplane.ErrNoPeers) {
		err = reason.Waiting(CodeAccessPending, "joining the %s relation", controlplane.PeerEndpoint)
	}
	if editor != nil {
		err = cmp.Or(m.applyAccess(ctx, plane, editor), err)
	}
	if plane.Enforcing() {
		return flags.Usable(err)
	}
	if editor != nil && editor.Lost {
		// Only the API has the copy from which the ledger is made anew.
		return cmp.Or(plane.Enforce(editor.Rules()), err)
	}
	return err
}

func (m master) applyAccess(ctx context.Context, plane controlplane.Plane, editor *access.Editor) error {
	if editor.Lost {
		return nil
	}
	for _, grant := range editor.Live(access.Admin, m.Now()) {
		if grant.Exposed {
			m.WakeAt(grant.Ends) // Its certificate outlasts it.
		}
	}
	return cmp.Or(plane.Enforce(editor.Rules()), editor.Save(ctx))
}

// accessCluster is the data that the API serves now.
func (a api) accessCluster(etcd etcdLink) access.Cluster {
	cluster := access.Cluster{Client: a.client, PlainNodes: func(ctx context.Context) ([]string, error) { return enrol.PlainNodes(ctx, a.client) }}
	if etcd.Generation != "" && !etcd.Foreign() {
		// Another etcd counts its generations anew.
		cluster.Era = etcd.Origin + "/" + etcd.Generation
	}
	if ca := a.plane.Keys.CA; ca.Replaced() {
		cluster.OnlyCA = ca.Cert.Digest()
	}
	return cluster
}

// disconnectRemoved ends the watches that removed nodes have open at this API server.
func (m master) disconnectRemoved(ctx context.Context, a api, removals []access.Removal) error {
	file := m.Paths.State("disconnected.json")
	done, _, err := stored.Recall[time.Time](file)
	if err != nil {
		return err
	}
	latest := done
	for _, removal := range removals {
		if !removal.Addr.IsValid() || !removal.At.After(done) {
			continue
		}
		if err := m.disconnect(ctx, a, removal); err != nil {
			return err
		}
		latest = slices.MaxFunc([]time.Time{latest, removal.At}, time.Time.Compare)
	}
	if latest.IsZero() {
		return nil
	}
	return stored.Save(file, latest)
}

func (m master) disconnect(ctx context.Context, a api, removal access.Removal) error {
	// Until the API server has the new rules, the node would only connect again.
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		Groups: []string{string(removal.Holder)}, NonResourceAttributes: &authorizationv1.NonResourceAttributes{Verb: "get", Path: "/api"},
	}}
	if !m.Wait.Until(ctx, func() bool {
		answer, err := a.client.AuthorizationV1().SubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
		return err == nil && answer.Status.Denied
	}) {
		return reason.Waiting(CodeAccessPending, "%s has yet to refuse the removed node at %s", controlplane.APIServer, removal.Addr).
			WithDetail("%s", m.Daemon.LastError(ctx, controlplane.APIServer))
	}
	connections, err := access.ConnectionsFrom(removal.Addr, kube.APIPort)
	if err == nil {
		err = connections.Close()
	}
	if err == nil {
		return nil
	}
	m.Log(ctx, "%s restarts to end the watches of a removed node: %v", controlplane.APIServer, err)
	m.Retry()
	return m.Services.Outdate(controlplane.APIServer)
}
