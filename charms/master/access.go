package master

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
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
func (m *master) enforceAccess(ctx context.Context) error {
	book, err := controlplane.OpenAccess(ctx, m.Unit)
	if errors.Is(err, controlplane.ErrNoPeers) {
		err = reason.Waiting(CodeAccessPending, "joining the %s relation", controlplane.PeerEndpoint)
	}
	if book != nil {
		err = cmp.Or(m.applyAccess(ctx, book), err)
	}
	if m.plane.Enforcing() {
		return flags.Usable(err)
	}
	if book != nil && book.Lost {
		// Only the API has the copy from which the ledger is made anew.
		return cmp.Or(m.plane.Enforce(book.Rules()), err)
	}
	return err
}

func (m *master) applyAccess(ctx context.Context, book *access.Editor) error {
	if book.Lost {
		return nil
	}
	for _, grant := range book.Live(access.Admin, m.Now()) {
		if grant.Exposed {
			m.WakeAt(grant.Ends) // Its certificate outlasts it.
		}
	}
	return cmp.Or(m.plane.Enforce(book.Rules()), book.Save(ctx))
}

// accessCluster is the data that the API serves now.
func (m *master) accessCluster() access.Cluster {
	cluster := access.Cluster{Client: m.client, PlainNodes: func(ctx context.Context) ([]string, error) { return enrol.PlainNodes(ctx, m.client) }}
	if m.etcd.Generation != "" && !m.etcd.Foreign() {
		// Another etcd counts its generations anew.
		ca := sha256.Sum256([]byte(m.etcd.CA))
		cluster.Era = fmt.Sprintf("%x/%s", ca[:4], m.etcd.Generation)
	}
	return cluster
}

// disconnectRemoved ends the watches that removed nodes have open at this API server.
func (m *master) disconnectRemoved(ctx context.Context, removals []access.Removal) error {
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
		if err := m.disconnect(ctx, removal); err != nil {
			return err
		}
		latest = slices.MaxFunc([]time.Time{latest, removal.At}, time.Time.Compare)
	}
	if latest.IsZero() {
		return nil
	}
	return stored.Save(file, latest)
}

func (m *master) disconnect(ctx context.Context, removal access.Removal) error {
	// Until the API server has the new rules, the node would only connect again.
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		Groups: []string{string(removal.Holder)}, NonResourceAttributes: &authorizationv1.NonResourceAttributes{Verb: "get", Path: "/api"},
	}}
	if !m.Wait.Until(ctx, func() bool {
		answer, err := m.client.AuthorizationV1().SubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
		return err == nil && answer.Status.Denied
	}) {
		return reason.Waiting(CodeAccessPending, "%s has yet to refuse the removed node at %s", controlplane.APIServer, removal.Addr).
			WithDetail("see `pebble logs %s`", controlplane.APIServer)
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
