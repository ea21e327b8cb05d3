package enrol

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/retry"

	"leadline/lib/base/family"
	"leadline/lib/base/options"
	"leadline/lib/kube"
)

// shape creates an applicant's Node, or brings its labels and taints in line.
func (r Registry) shape(ctx context.Context, applicant Applicant, known record, node *corev1.Node) (*corev1.Node, error) {
	nodes := r.Client.CoreV1().Nodes()
	if node == nil {
		subnets, err := r.formerSubnets(ctx, known)
		if err != nil {
			return nil, err
		}
		node = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: applicant.Node}}
		if len(subnets) > 0 {
			node.Spec = corev1.NodeSpec{PodCIDR: subnets[0], PodCIDRs: subnets}
		}
		// kube-proxy starts before kubelet, and needs the addresses.
		for _, addr := range r.Cluster.NodeAddresses(applicant.Addr, applicant.Addr6) {
			node.Status.Addresses = append(node.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: addr})
		}
		return nodes.Create(ctx, shaped(applicant, known, node), metav1.CreateOptions{})
	}
	stale := false
	err := retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
		if stale {
			if node, err = nodes.Get(ctx, applicant.Node, metav1.GetOptions{}); err != nil {
				return err
			}
		}
		stale = true
		if want := shaped(applicant, known, node); !equality.Semantic.DeepEqual(want, node) {
			node, err = nodes.Update(ctx, want, metav1.UpdateOptions{})
		}
		return err
	})
	return node, err
}

// shaped returns the node without what has left the unit's options and with what
// is in them. Labels and taints from elsewhere stay.
func shaped(applicant Applicant, known record, node *corev1.Node) *corev1.Node {
	node = node.DeepCopy()
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, kube.UnitAnnotation, string(applicant.Name()))
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, kube.AddressAnnotation, applicant.Addr.String())

	for _, key := range known.Labels {
		delete(node.Labels, key)
	}
	node.Labels = labels.Merge(node.Labels, applicant.Labels)
	delete(node.Labels, kube.ControlPlaneLabel)
	if applicant.Master {
		node.Labels[kube.ControlPlaneLabel] = ""
	}

	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool {
		sameSlot := func(o options.Taint) bool { return o.Key == t.Key && o.Effect == string(t.Effect) }
		return !slices.Contains(applicant.Taints, optionOf(t)) && slices.ContainsFunc(slices.Concat(known.Taints, applicant.Taints), sameSlot)
	})
	for _, taint := range applicant.Taints {
		if !slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return optionOf(t) == taint }) {
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: corev1.TaintEffect(taint.Effect)})
		}
	}
	return node
}

func optionOf(t corev1.Taint) options.Taint {
	return options.Taint{Key: t.Key, Value: t.Value, Effect: string(t.Effect)}
}

// mirror shows a unit's status to those who look with kubectl, unless its agent has, which one that is cut off cannot.
func (r Registry) mirror(ctx context.Context, node *corev1.Node, applicant Applicant) error {
	old, verdict := kube.Condition(node, kube.VerdictCondition), kube.Verdict(applicant.Cause, cmp.Or(applicant.Since, r.Now))
	if old.Status == verdict.Status && old.Message == verdict.Message || !applicant.Since.IsZero() && !applicant.Since.After(old.LastHeartbeatTime.Time) {
		return nil
	}
	return kube.ShowVerdict(ctx, r.Client, node, verdict)
}

// formerSubnets returns those that a deleted Node had, if no other has been given them. Its pods still use them.
func (r Registry) formerSubnets(ctx context.Context, known record) ([]string, error) {
	if !known.Subnet.IsValid() || !r.Cluster.PodRange.Contains(known.Subnet.Addr()) {
		return nil, nil
	}
	subnets := family.Texts(known.Subnet, known.Subnet6)
	list, err := r.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil || slices.ContainsFunc(list.Items, func(other corev1.Node) bool {
		// One with none may get them at any moment.
		return other.Spec.PodCIDR == "" || slices.ContainsFunc(kube.PodRanges(&other), func(held string) bool { return slices.Contains(subnets, held) })
	}) {
		return nil, err
	}
	return subnets, nil
}
