package probes

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"leadline/lib/kube"
)

// Keep makes the pods that nodes lack, and deletes those that no longer fit their node. It stops at the first refusal.
func Keep(ctx context.Context, client kubernetes.Interface, nodes []*corev1.Node, pods kube.Mirror[*corev1.Pod]) error {
	// A thousand nodes need some twenty new starters a second, and one admission webhook may take longer than that allows.
	const atOnce = 16
	writes, ctx := errgroup.WithContext(ctx)
	writes.SetLimit(atOnce)
	for _, node := range nodes {
		if !wantsPods(node) {
			continue
		}
		for _, role := range []Role{Resident, Starter} {
			have, _ := pods.Get(kube.ProbeNamespace, role.On(node.Name))
			due := have == nil || role == Resident && have.DeletionTimestamp == nil && outdated(have, node)
			if due && ctx.Err() == nil {
				writes.Go(func() error { return renew(ctx, client, role, node, have) })
			}
		}
	}
	return writes.Wait()
}

// Trim keeps of a probe pod what Keep and the trials of the cluster read, since each node has two.
func Trim(pod *corev1.Pod) *corev1.Pod {
	trimmed := &corev1.Pod{
		ObjectMeta: pod.ObjectMeta, Spec: corev1.PodSpec{NodeName: pod.Spec.NodeName},
		Status: corev1.PodStatus{Phase: pod.Status.Phase, PodIP: pod.Status.PodIP},
	}
	if pod.Spec.NodeName == "" {
		trimmed.Status.Conditions = pod.Status.Conditions
	}
	for _, container := range pod.Spec.Containers {
		trimmed.Spec.Containers = append(trimmed.Spec.Containers, corev1.Container{Name: container.Name, Ports: container.Ports})
	}
	return kube.WithoutManagers(trimmed)
}

// wantsPods reports whether a pod on this node would tell more than its conditions do.
func wantsPods(node *corev1.Node) bool {
	return node.Annotations[ImageAnnotation] != "" && (ownCNI(node) || len(Doors(node)) > 0) && kube.Ready(node) && Pressure(node).Type == "" && node.DeletionTimestamp == nil
}

// Pressure returns the condition for which a Node's kubelet refuses pods, which is zero if there is none.
func Pressure(node *corev1.Node) corev1.NodeCondition {
	for _, kind := range []corev1.NodeConditionType{corev1.NodeDiskPressure, corev1.NodeMemoryPressure, corev1.NodePIDPressure} {
		if condition := kube.Condition(node, kind); condition.Status == corev1.ConditionTrue {
			return condition
		}
	}
	return corev1.NodeCondition{}
}

// renew makes the pod that a node lacks, or deletes the one that it has.
func renew(ctx context.Context, client kubernetes.Interface, role Role, node *corev1.Node, have *corev1.Pod) (err error) {
	ctx, cancel := context.WithTimeout(ctx, kube.AdmissionTimeout)
	defer cancel()
	pods := client.CoreV1().Pods(kube.ProbeNamespace)
	if have == nil {
		_, err = pods.Create(ctx, role.Pod(node), metav1.CreateOptions{})
	} else {
		err = pods.Delete(ctx, have.Name, *metav1.NewPreconditionDeleteOptions(string(have.UID)))
	}
	// The mirror may be a moment behind.
	if apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) || have != nil && apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// outdated reports whether a resident has ended, as at a shutdown, or was made for another subnet or payload.
func outdated(pod *corev1.Pod, node *corev1.Node) bool {
	atDoor := slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool {
		return c.Name == Container && slices.EqualFunc(c.Ports, hostPorts(node), func(a, b corev1.ContainerPort) bool { return a.HostIP == b.HostIP })
	})
	// Admission may have rewritten the image's name, so the pod remembers what it was made for.
	sameImage := pod.Annotations[ImageAnnotation] == node.Annotations[ImageAnnotation]
	return !atDoor || !sameImage || pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
}
