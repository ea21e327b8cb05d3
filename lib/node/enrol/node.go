package enrol

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/retry"

	"leadline/lib/base/options"
	"leadline/lib/base/reason"
	"leadline/lib/kube"
)

// shape creates an applicant's Node, or brings its labels and taints in line.
func (r Registry) shape(ctx context.Context, applicant Applicant, known record, node *corev1.Node) (*corev1.Node, error) {
	nodes := r.Client.CoreV1().Nodes()
	if node == nil {
		// kube-proxy starts before kubelet, and needs the address.
		return nodes.Create(ctx, shaped(applicant, known, &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: applicant.Node},
			Status:     corev1.NodeStatus{Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: applicant.Addr.String()}}},
		}), metav1.CreateOptions{})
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
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, kube.UnitAnnotation, string(applicant.Unit))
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

// mirror shows a unit's status to those who look with kubectl. The master does
// it, since a node that is cut off could not.
func (r Registry) mirror(ctx context.Context, node *corev1.Node, cause *reason.Reason) error {
	now, old := metav1.NewTime(r.Now), kube.Condition(node, kube.VerdictCondition)
	condition := corev1.NodeCondition{Type: kube.VerdictCondition, Status: corev1.ConditionTrue, Reason: "ChecksPass", Message: "all checks pass"}
	if cause != nil {
		condition.Status, condition.Reason, condition.Message = corev1.ConditionUnknown, camel(cause.Code), cause.Line()
		if cause.Level == reason.LevelBlocked {
			condition.Status = corev1.ConditionFalse
		}
	}
	if old.Status == condition.Status && old.Message == condition.Message {
		return nil
	}
	condition.LastHeartbeatTime, condition.LastTransitionTime = now, now
	if old.Status == condition.Status {
		condition.LastTransitionTime = old.LastTransitionTime
	}
	conditions, err := json.Marshal([]corev1.NodeCondition{condition})
	if err != nil {
		return err
	}
	if _, err := r.Client.CoreV1().Nodes().PatchStatus(ctx, node.Name, fmt.Appendf(nil, `{"status":{"conditions":%s}}`, conditions)); err != nil {
		return fmt.Errorf("cannot set the condition of node %s: %w", node.Name, err)
	}
	if condition.Status == corev1.ConditionUnknown {
		return nil
	}
	return r.announce(ctx, node, condition)
}

func (r Registry) announce(ctx context.Context, node *corev1.Node, condition corev1.NodeCondition) error {
	event := &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: fmt.Sprintf("%s.%x", node.Name, r.Now.UnixNano())},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID},
		Source:         corev1.EventSource{Component: "leadline"},
		Type:           corev1.EventTypeNormal,
		Reason:         condition.Reason,
		Message:        condition.Message,
		FirstTimestamp: condition.LastHeartbeatTime,
		LastTimestamp:  condition.LastHeartbeatTime,
		Count:          1,
	}
	if condition.Status == corev1.ConditionFalse {
		event.Type = corev1.EventTypeWarning
	}
	if _, err := r.Client.CoreV1().Events(metav1.NamespaceDefault).Create(ctx, event, metav1.CreateOptions{}); err != nil {
		return fmt.Errorf("cannot record an event of node %s: %w", node.Name, err)
	}
	return nil
}

// camel writes a code as Kubernetes writes reasons: "no-traffic" becomes "NoTraffic".
func camel(code reason.Code) string {
	var name strings.Builder
	for word := range strings.FieldsFuncSeq(string(code), func(r rune) bool { return r < '0' || r > 'z' }) {
		name.WriteString(strings.ToUpper(word[:1]) + word[1:])
	}
	return name.String()
}
