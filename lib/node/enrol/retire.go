package enrol

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"leadline/lib/juju"
	"leadline/lib/kube"
	"leadline/lib/kube/access"
)

const (
	// heartbeatEnds is when a kubelet's lease counts as ended, as it does for Kubernetes.
	heartbeatEnds = 40 * time.Second
	// longestLeave outlasts the drain of a unit that is being removed.
	longestLeave = 5 * time.Minute
	// longestSilence is how long the Node of a unit that cannot be seen may be without a heartbeat.
	longestSilence = time.Hour
)

// place is where a unit is, as far as Juju tells a master.
type place int

const (
	// unseen is a unit whose application is not related to the masters, or is in another model, and may or may not exist.
	unseen place = iota
	present
	dying
	removed
)

func (r Registry) locate(ctx context.Context, unit juju.UnitName, master bool) (place, error) {
	// Juju tells of another model's units only what the relation shows, and they leave that when it is removed too.
	if unit.Consumer() {
		return unseen, nil
	}
	goal, err := r.Goal(ctx)
	if err != nil {
		return unseen, err
	}
	// Only the goal state of a related application lists it, and then with all its units.
	listed := master
	for _, units := range append(slices.Collect(maps.Values(goal.Relations)), goal.Units) {
		if found, ok := units[unit]; ok && found.Dying() {
			return dying, nil
		} else if ok {
			return present, nil
		}
		for name := range units {
			listed = listed || name.Application() == unit.Application()
		}
	}
	if listed {
		return removed, nil
	}
	return unseen, nil
}

// absentee is an enrolled node for which its unit no longer asks.
type absentee struct {
	record
	name string
	// node is nil if the API has none.
	node *corev1.Node
	// renamed is set if the unit asks for another name, and claimed if another unit asks for this one.
	renamed, claimed bool
}

// pulse is what a node's lease says of its kubelet.
type pulse int

const (
	// noLease is a kubelet that has yet to start, or has left.
	noLease pulse = iota
	silent
	beating
)

func (r Registry) pulse(ctx context.Context, name string) (pulse, error) {
	lease, err := r.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(ctx, name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return noLease, nil
	case err != nil:
		return silent, fmt.Errorf("cannot read the heartbeat of node %s: %w", name, err)
	case lease.Spec.RenewTime != nil && r.Now.Sub(lease.Spec.RenewTime.Time) < heartbeatEnds:
		return beating, nil
	}
	return silent, nil
}

// fate is what has become of an absentee.
type fate int

const (
	undecided fate = iota
	stays
	gone
)

// retire takes a node out of the cluster if its unit is out of the model. A node that
// is draining gets its time, and a relation that is missing proves nothing.
func (r Registry) retire(ctx context.Context, a absentee) (fate, error) {
	if a.Model != "" && a.Model != r.Model {
		return r.erase(ctx, a.name) // Its certificate counts for nothing here.
	}
	where, err := r.locate(ctx, a.Unit, a.node != nil && metav1.HasLabel(a.node.ObjectMeta, kube.ControlPlaneLabel))
	if err != nil {
		return undecided, err
	}
	if where == present && !a.renamed {
		return stays, nil
	}
	if r.Ledger.Removed(access.HolderOf(r.Model, a.Unit)) {
		return r.erase(ctx, a.name)
	}
	beat, err := r.pulse(ctx, a.name)
	if err != nil {
		return undecided, err
	}
	noted := a.record
	noted.Departed = where != unseen || !a.Dying.IsZero()
	if where == dying && a.Dying.IsZero() {
		noted.Dying = r.Now
	}
	if beat == beating {
		noted.Silent = time.Time{}
	} else if a.Silent.IsZero() {
		noted.Silent = r.Now
	}
	switch {
	case a.renamed && beat != beating:
		return r.erase(ctx, a.name)
	case where == removed, where == dying && beat != beating, where == unseen && a.lost(beat, r.Now):
		return undecided, r.shutOut(ctx, a, beat)
	}
	return undecided, r.save(ctx, a.name, a.record, noted)
}

// lost reports whether there is reason enough to give up a node whose unit cannot be seen.
// Silence alone is none: no node has a heartbeat until a new master is related to it.
func (a absentee) lost(beat pulse, now time.Time) bool {
	switch {
	case a.node == nil:
		return true
	case !a.Dying.IsZero():
		return beat != beating || now.Sub(a.Dying) > longestLeave
	case beat == beating:
		return false
	case beat == noLease && (a.node.Spec.Unschedulable || !kube.Started(a.node)):
		return true // It has drained and left, or has never run.
	}
	// A record that names no model may be from another.
	return a.claimed || a.Model == "" || !a.Silent.IsZero() && now.Sub(a.Silent) > longestSilence
}

// shutOut revokes a node's certificates and deletes its Node. The record stays
// until the next hook, so that the revocation is made again should this one be killed.
func (r Registry) shutOut(ctx context.Context, a absentee, beat pulse) error {
	removal := access.Removal{Holder: access.HolderOf(r.Model, a.Unit), At: r.Now}
	if cert, err := a.Cert.Certificate(); err == nil && len(cert.IPAddresses) > 0 && (beat == beating || a.Dying.IsZero() && beat == silent) {
		removal.Addr, _ = netip.AddrFromSlice(cert.IPAddresses[0].To4())
	}
	r.Ledger.Remove(removal)
	r.Ledger.Forget(UserPrefix + a.name)
	if err := ignoreMissing(r.Client.CoreV1().Nodes().Delete(ctx, a.name, metav1.DeleteOptions{})); err != nil {
		return fmt.Errorf("cannot delete node %s: %w", a.name, err)
	}
	departed := a.record
	departed.Departed = true
	return r.save(ctx, a.name, a.record, departed)
}

// erase frees a node's name.
func (r Registry) erase(ctx context.Context, name string) (fate, error) {
	r.Ledger.Forget(UserPrefix + name)
	err := ignoreMissing(r.Client.CoreV1().Nodes().Delete(ctx, name, metav1.DeleteOptions{}))
	if err == nil {
		err = ignoreMissing(r.Client.CoreV1().ConfigMaps(Namespace).Delete(ctx, name, metav1.DeleteOptions{}))
	}
	if err != nil {
		return undecided, fmt.Errorf("cannot delete node %s: %w", name, err)
	}
	return gone, nil
}

// PlainNodes returns the user names of the enrolled nodes whose certificates name no access.Holder.
func PlainNodes(ctx context.Context, client kubernetes.Interface) (names []string, err error) {
	entries, err := client.CoreV1().ConfigMaps(Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("cannot list the enrolled nodes: %w", err)
	}
	for _, entry := range entries.Items {
		// A record that cannot be read may be that of a healthy node.
		if _, ours := entry.Data[recordField]; ours {
			if known, _ := decode(&entry); known.Model == "" {
				names = append(names, UserPrefix+entry.Name)
			}
		}
	}
	return names, nil
}
