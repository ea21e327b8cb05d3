// Package enrol is how a unit becomes a node. The leading master binds the
// node's name to the unit, creates the Node, and leaves a signed certificate in
// the API, where the unit fetches it with a token that can do nothing else.
package enrol

import (
	"cmp"
	"context"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"leadline/lib/base/options"
	"leadline/lib/base/pki"
	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
	"leadline/lib/juju"
)

const (
	// CodeEnrolling is a node that the leading master has yet to sign for.
	CodeEnrolling reason.Code = "enrolling"
	// CodeNameTaken is a host name that another unit's node has.
	CodeNameTaken reason.Code = "hostname-taken"
	// CodeAddressTaken is an address that a node may not serve as.
	CodeAddressTaken reason.Code = "address-taken"
)

const (
	// Namespace holds one ConfigMap for each node, under the node's name.
	Namespace = "leadline-enrolment"
	// UserPrefix begins the user name of every node.
	UserPrefix = "system:node:"

	nodesGroup  = "system:nodes"
	recordField = "record"
)

// record is what the master keeps about a node, out of the node's own reach.
type record struct {
	Unit juju.UnitName `json:"unit"`
	// Home is the unit's own name, if it is in another model than the masters.
	Home juju.UnitName `json:"home,omitempty"`
	// Model is the UUID of the masters' model. It is empty if Cert names no access.Holder.
	Model string  `json:"model,omitempty"`
	Cert  pki.PEM `json:"cert,omitempty"`
	// Refusal is why there is no certificate.
	Refusal *reason.Reason `json:"refusal,omitempty"`
	// Departed is set while the unit is giving the name up.
	Departed bool `json:"departed,omitempty"`
	// Dying is when the unit was first seen being removed.
	Dying time.Time `json:"dying,omitzero"`
	// Silent is since when a node whose unit cannot be seen has had no heartbeat.
	Silent time.Time `json:"silent,omitzero"`
	// Subnet is that of the Node's pods.
	Subnet  netip.Prefix `json:"subnet,omitzero"`
	Subnet6 netip.Prefix `json:"subnet6,omitzero"`
	// Labels and Taints are those that the unit's options put on the Node.
	Labels []string        `json:"labels,omitempty"`
	Taints []options.Taint `json:"taints,omitempty"`
}

// owner returns the name by which the unit knows itself, and people know it.
func (r record) owner() juju.UnitName { return cmp.Or(r.Home, r.Unit) }

func decode(entry *corev1.ConfigMap) (record, error) {
	return stored.Decode[record]("the record of node "+entry.Name, []byte(entry.Data[recordField]))
}

// Fetch returns the certificate that the master has left for a unit's node. A unit of another model gives its name with that model's.
func Fetch(ctx context.Context, client kubernetes.Interface, unit juju.UnitName, node string) (pki.PEM, error) {
	entry, err := client.CoreV1().ConfigMaps(Namespace).Get(ctx, node, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) {
		return "", Pending(node).WithDetail("%v", err)
	}
	if err != nil {
		return "", reason.Waiting(CodeEnrolling, "cannot fetch the node's certificate: %v", err).WithDetail("%v", err)
	}
	r, err := decode(entry)
	switch {
	case err != nil:
		return "", err
	case r.owner() == unit:
		return r.Cert, r.Refusal.Err()
	case r.Departed:
		return "", reason.Waiting(CodeNameTaken, "node %s is free once the heartbeat of %s has ended", node, r.owner())
	}
	return "", reason.Blocked(CodeNameTaken, "host name %s is also that of %s", node, r.owner()).WithFix("rename this machine with hostnamectl")
}

// Pending is the reason of a node whose certificate has not come yet.
func Pending(node string) *reason.Reason {
	return reason.Waiting(CodeEnrolling, "the leading master has yet to sign the certificate of node %s", node)
}
