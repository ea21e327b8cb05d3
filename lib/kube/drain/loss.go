package drain

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"leadline/lib/base/display"
	"leadline/lib/base/reason"
)

// CodeLoss means that a drain would destroy a pod or its data, and nobody has agreed to that.
const CodeLoss reason.Code = "drain-would-lose"

// Consent is what an operator lets a drain destroy. Its fields are parameters of the actions that drain.
type Consent struct {
	// Force covers every loss.
	Force              bool `json:"force,omitempty"`
	DeleteEmptyDirData bool `json:"delete-emptydir-data,omitempty"`
}

// Losses returns each kind of loss that evicting the pods would cause beyond this consent.
func (c Consent) Losses(pods []corev1.Pod) (losses []*reason.Reason) {
	var bare, scratch []string
	for _, pod := range pods {
		switch {
		case c.Force || pod.DeletionTimestamp != nil:
		case metav1.GetControllerOf(&pod) == nil:
			bare = append(bare, nameOf(pod))
		case !c.DeleteEmptyDirData && slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.EmptyDir != nil }):
			scratch = append(scratch, nameOf(pod))
		}
	}
	if len(bare) > 0 {
		losses = append(losses, reason.Blocked(CodeLoss, "no controller would bring back %s", display.Few(bare)).WithDetail("%q", bare))
	}
	if len(scratch) > 0 {
		losses = append(losses, reason.Blocked(CodeLoss, "emptyDir data of %s would be lost", display.Few(scratch)).
			WithFix("delete-emptydir-data=true allows that").WithDetail("%q", scratch))
	}
	return losses
}

// Pinned returns the pods that have a volume which only their node can mount.
func Pinned(ctx context.Context, client kubernetes.Interface, pods []corev1.Pod) (pinned []corev1.Pod, err error) {
	for _, pod := range pods {
		for _, volume := range pod.Spec.Volumes {
			if volume.PersistentVolumeClaim == nil {
				continue
			}
			local, err := claimIsLocal(ctx, client, pod, volume.PersistentVolumeClaim.ClaimName)
			if err != nil && !apierrors.IsNotFound(err) {
				return nil, fmt.Errorf("cannot read the volumes of %s: %w", nameOf(pod), err)
			}
			if local {
				pinned = append(pinned, pod)
				break
			}
		}
	}
	return pinned, nil
}

// claimIsLocal gets one object at a time: a node may read those of its own pods, and list none.
func claimIsLocal(ctx context.Context, client kubernetes.Interface, pod corev1.Pod, name string) (bool, error) {
	claim, err := client.CoreV1().PersistentVolumeClaims(pod.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil || claim.Spec.VolumeName == "" {
		return false, err
	}
	volume, err := client.CoreV1().PersistentVolumes().Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{})
	if err != nil || volume.Spec.NodeAffinity == nil || volume.Spec.NodeAffinity.Required == nil {
		return false, err
	}
	// A CSI driver for local disks names the node under a key of its own.
	namesNode := func(r corev1.NodeSelectorRequirement) bool {
		return r.Operator == corev1.NodeSelectorOpIn && slices.Equal(r.Values, []string{pod.Spec.NodeName})
	}
	allowsOthers := func(term corev1.NodeSelectorTerm) bool {
		return !slices.ContainsFunc(slices.Concat(term.MatchExpressions, term.MatchFields), namesNode)
	}
	return volume.Spec.Local != nil || !slices.ContainsFunc(volume.Spec.NodeAffinity.Required.NodeSelectorTerms, allowsOthers), nil
}

// Names returns each pod's as namespace/name.
func Names(pods []corev1.Pod) (names []string) {
	for _, pod := range pods {
		names = append(names, nameOf(pod))
	}
	return names
}

func nameOf(pod corev1.Pod) string { return pod.Namespace + "/" + pod.Name }
