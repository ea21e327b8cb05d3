package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"leadline/lib/base/reason"
)

// Verdict returns the VerdictCondition of a unit that has had a cause, or none, since a time by its own clock.
func Verdict(cause *reason.Reason, since time.Time) corev1.NodeCondition {
	condition := corev1.NodeCondition{
		Type: VerdictCondition, Status: corev1.ConditionTrue, Reason: "ChecksPass", Message: "all checks pass", LastHeartbeatTime: metav1.NewTime(since),
	}
	if cause != nil {
		condition.Status, condition.Reason, condition.Message = corev1.ConditionUnknown, Camel(cause.Code), cause.Line()
		if cause.Level == reason.LevelBlocked {
			condition.Status = corev1.ConditionFalse
		}
	}
	return condition
}

// ShowVerdict puts a Verdict on a Node, with an Event if that says something new and certain.
func ShowVerdict(ctx context.Context, client kubernetes.Interface, node *corev1.Node, verdict corev1.NodeCondition) error {
	old := Condition(node, VerdictCondition)
	if err := SetCondition(ctx, client, node, verdict); err != nil || verdict.Status == corev1.ConditionUnknown || says(old, verdict) {
		return err
	}
	at := verdict.LastHeartbeatTime.Time
	event := Event{ID: fmt.Sprintf("%x", at.UnixNano()), At: at, Warning: verdict.Status == corev1.ConditionFalse, Reason: verdict.Reason, Message: verdict.Message}
	return event.Record(ctx, client, node)
}

func says(a, b corev1.NodeCondition) bool { return a.Status == b.Status && a.Message == b.Message }

// SetCondition writes a condition, whose LastHeartbeatTime is since when it holds.
func SetCondition(ctx context.Context, client kubernetes.Interface, node *corev1.Node, condition corev1.NodeCondition) error {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	condition.LastTransitionTime = condition.LastHeartbeatTime
	if old := Condition(node, condition.Type); old.Status == condition.Status {
		condition.LastTransitionTime = old.LastTransitionTime
	}
	conditions, err := json.Marshal([]corev1.NodeCondition{condition})
	if err == nil {
		_, err = client.CoreV1().Nodes().PatchStatus(ctx, node.Name, fmt.Appendf(nil, `{"status":{"conditions":%s}}`, conditions))
	}
	if err != nil {
		return fmt.Errorf("cannot set the condition of node %s: %w", node.Name, err)
	}
	return nil
}

// Event is something that has happened on a Node.
type Event struct {
	// ID is the same for all who tell of it, so that it is recorded once.
	ID              string
	At              time.Time
	Warning         bool
	Reason, Message string
}

// Record shows it to those who look with kubectl.
func (e Event) Record(ctx context.Context, client kubernetes.Interface, node *corev1.Node) error {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	event := &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: node.Name + "." + e.ID},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID},
		Source:         corev1.EventSource{Component: "leadline"},
		Type:           corev1.EventTypeNormal, Reason: e.Reason, Message: e.Message,
		FirstTimestamp: metav1.NewTime(e.At), LastTimestamp: metav1.NewTime(e.At), Count: 1,
	}
	if e.Warning {
		event.Type = corev1.EventTypeWarning
	}
	if _, err := client.CoreV1().Events(metav1.NamespaceDefault).Create(ctx, event, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("cannot record an event of node %s: %w", node.Name, err)
	}
	return nil
}

// Camel writes a code as Kubernetes writes reasons: "no-traffic" becomes "NoTraffic".
func Camel(code reason.Code) string {
	var name strings.Builder
	for word := range strings.FieldsFuncSeq(string(code), func(r rune) bool { return r < '0' || r > 'z' }) {
		name.WriteString(strings.ToUpper(word[:1]) + word[1:])
	}
	return name.String()
}
