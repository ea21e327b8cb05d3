package enrol

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"leadline/lib/base/family"
	"leadline/lib/base/options"
	"leadline/lib/base/pki"
	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
	"leadline/lib/interfaces/control"
	"leadline/lib/juju"
	"leadline/lib/kube"
	"leadline/lib/kube/access"
	"leadline/lib/machine/podnet"
)

// CodeNoIPv6 is a machine with no IPv6 address, in a dual-stack cluster.
const CodeNoIPv6 reason.Code = "no-ipv6-address"

// UnconnectedTaint keeps ordinary pods off a node until the operator's own CNI has connected one of ours there.
const UnconnectedTaint = kube.Prefix + "network-unproven"

// Applicant is a unit that wants to be a node.
type Applicant struct {
	control.Registration
	Unit   juju.UnitName
	Master bool
}

// Registry is the leading master's side of enrolment.
type Registry struct {
	Client  kubernetes.Interface
	CA      pki.Authority
	Cluster control.Cluster
	// APIHosts are the addresses of the API, whose certificate no worker may rival.
	APIHosts []string
	// Model is the model's UUID, and Goal tells which units are in it.
	Model string
	Goal  func(context.Context) (juju.Goal, error)
	// Ledger is told of each node that is shut out or let in again. The caller saves it.
	Ledger *access.Ledger
	Now    time.Time
	// Only, if set, names the Nodes to look at.
	Only []string
}

// Sync makes the cluster's Nodes those of the applicants. It reports whether a
// departed unit's Node is still there, so that it is worth calling again soon.
func (r Registry) Sync(ctx context.Context, applicants []Applicant) (again bool, err error) {
	records, nodes, err := r.read(ctx)
	if err != nil {
		return false, err
	}
	applicants = asEnrolled(applicants, records)
	wanted := map[juju.UnitName]string{}
	for _, applicant := range applicants {
		wanted[applicant.Unit] = applicant.Node
	}

	// One node's trouble does not keep the others out.
	var trouble error
	for _, name := range slices.Sorted(maps.Keys(records)) {
		known := records[name]
		if node, applied := wanted[known.Unit]; node != name {
			claimed := slices.ContainsFunc(applicants, func(a Applicant) bool { return a.Node == name })
			fate, err := r.retire(ctx, absentee{record: known, name: name, node: nodes[name], renamed: applied, claimed: claimed})
			trouble = cmp.Or(trouble, err)
			if fate == gone {
				delete(nodes, name)
				delete(records, name)
			}
			again = again || fate == undecided
		}
	}

	holders := map[netip.Addr]juju.UnitName{}
	for _, applicant := range applicants {
		known, bound := records[applicant.Node]
		if bound && known.Unit != applicant.Unit {
			continue // It reads the record, and names the other unit itself.
		}
		records[applicant.Node] = record{Unit: applicant.Unit}
		holders[applicant.Addr] = cmp.Or(holders[applicant.Addr], applicant.Unit)
		if r.Only == nil || slices.Contains(r.Only, applicant.Node) {
			trouble = cmp.Or(trouble, r.admit(ctx, applicant, known, nodes[applicant.Node], r.refusal(applicant, holders[applicant.Addr])))
		}
	}
	return again, trouble
}

// refusal keeps a node from getting a serving certificate for another's address.
func (r Registry) refusal(applicant Applicant, holder juju.UnitName) *reason.Reason {
	addr := applicant.Addr
	switch {
	case holder != applicant.Unit:
		return reason.Blocked(CodeAddressTaken, "address %s is also that of %s", addr, holder).WithFix("give this machine its own")
	case !applicant.Master && slices.Contains(r.APIHosts, addr.String()), addr.IsLoopback(), r.Cluster.ServiceRange.Contains(addr):
		return reason.Blocked(CodeAddressTaken, "address %s belongs to the API or to a Service", addr).WithFix("give this machine another")
	case r.Cluster.DualStack() && !applicant.Addr6.Is6():
		return NoIPv6(addr)
	}
	return nil
}

// NoIPv6 is the cause for a machine that cannot join a dual-stack cluster.
func NoIPv6(addr netip.Addr) *reason.Reason {
	return reason.Blocked(CodeNoIPv6, "the cluster is dual-stack, and the interface of %s has no IPv6 address", addr).WithFix("give it one")
}

func (r Registry) admit(ctx context.Context, applicant Applicant, known record, node *corev1.Node, refusal *reason.Reason) error {
	if r.Cluster.OwnCNI && !applicant.Connected {
		applicant.Taints = append(slices.Clone(applicant.Taints), options.Taint{Key: UnconnectedTaint, Effect: string(corev1.TaintEffectNoSchedule)})
	}
	holder := access.HolderOf(r.Model, applicant.Unit)
	if r.Ledger.Removed(holder) {
		// The relation is all that speaks for a unit of another model.
		if place, err := r.locate(ctx, applicant.Unit, applicant.Master); err != nil || place != present && !applicant.Unit.Consumer() {
			return err
		}
		r.Ledger.Readmit(holder)
	}
	if refusal != nil {
		refused := known
		refused.Unit, refused.Home, refused.Cert, refused.Refusal = applicant.Unit, applicant.home(), "", refusal
		return r.save(ctx, applicant.Node, known, refused)
	}
	// One certificate serves as the kubelet's, and as the client's of all the node's programs.
	identity := pki.Identity{
		Name: UserPrefix + applicant.Node, Groups: []string{nodesGroup, string(holder)},
		Hosts: []string{applicant.Addr.String()}, Client: true, Epoch: strconv.Itoa(r.Cluster.Epoch),
	}
	cert, err := r.CA.Sign(known.Cert, identity, applicant.Request, r.Now)
	if errors.Is(err, pki.ErrUnproved) {
		return juju.Malformed(applicant.Unit, err)
	} else if err != nil {
		return err
	}
	if known.Model == "" && !pki.SameKey(known.Cert, cert) {
		r.Ledger.Forget(identity.Name) // Another machine had this name, in the model that the data came from.
	}
	want := record{Unit: applicant.Unit, Home: applicant.home(), Model: r.Model, Cert: cert, Labels: slices.Sorted(maps.Keys(applicant.Labels)), Taints: applicant.Taints}
	// The name, labels and taints are claimed first, so that none is ever left without a record.
	claimed := known
	claimed.Unit, claimed.Home = want.Unit, want.Home
	claimed.Labels, claimed.Taints = union(known.Labels, want.Labels), union(known.Taints, want.Taints)
	if err := r.save(ctx, applicant.Node, known, claimed); err != nil {
		return err
	}
	known = claimed
	if node, err = r.shape(ctx, applicant, known, node); err != nil {
		return fmt.Errorf("cannot register node %s: %w", applicant.Node, err)
	}
	subnets := podnet.ParseSubnets(kube.PodRanges(node)...)
	want.Subnet, want.Subnet6 = subnets[family.IPv4], subnets[family.IPv6]
	if err := r.save(ctx, applicant.Node, known, want); err != nil {
		return err
	}
	return r.mirror(ctx, node, applicant)
}

func (r Registry) save(ctx context.Context, name string, known, want record) error {
	old, oldErr := stored.Encode(known)
	data, err := stored.Encode(want)
	if err := cmp.Or(oldErr, err); err != nil || slices.Equal(old, data) {
		return err
	}
	entry := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{recordField: string(data)}}
	if entries := r.Client.CoreV1().ConfigMaps(Namespace); known.Unit == "" {
		_, err = entries.Create(ctx, entry, metav1.CreateOptions{})
	} else {
		_, err = entries.Update(ctx, entry, metav1.UpdateOptions{})
	}
	if err != nil {
		return fmt.Errorf("cannot record node %s: %w", name, err)
	}
	return nil
}

func union[T comparable](old, more []T) []T {
	return slices.Concat(old, slices.DeleteFunc(slices.Clone(more), func(item T) bool { return slices.Contains(old, item) }))
}

func ignoreMissing(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
