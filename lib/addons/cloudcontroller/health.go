package cloudcontroller

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"leadline/lib/base/reason"
	"leadline/lib/kube/workload"
)

const (
	// CodeRival is another cloud controller manager in the cluster.
	CodeRival reason.Code = "cloud-controller-rival"
	// CodeUnavailable is a controller manager that has no ready pod.
	CodeUnavailable reason.Code = "cloud-controller-unavailable"
	// CodeUninitialized is a node that the controller manager has not initialised.
	CodeUninitialized reason.Code = "node-uninitialized"
)

// leaseEnds is when a controller's lease counts as given up.
const leaseEnds = 30 * time.Second

// pods are the controller managers' pods, of which some may be another's.
type pods struct{ ours, others []corev1.Pod }

func listPods(ctx context.Context, client kubernetes.Interface) (pods, error) {
	var found pods
	list, err := client.CoreV1().Pods(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{})
	if err != nil {
		return found, fmt.Errorf("cannot look for cloud controllers: %w", err)
	}
	for _, pod := range list.Items {
		switch {
		case pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded:
		case system().Owns(pod):
			found.ours = append(found.ours, pod)
		case slices.ContainsFunc(pod.Spec.Containers, managesCloud):
			found.others = append(found.others, pod)
		}
	}
	return found, nil
}

// Balances reports whether a controller manager, whoever's it is, is ready to give Services their addresses.
func Balances(ctx context.Context, client kubernetes.Interface) (bool, error) {
	found, err := listPods(ctx, client)
	return slices.ContainsFunc(slices.Concat(found.ours, found.others), func(pod corev1.Pod) bool {
		return workload.Ready(&pod) && !slices.Contains(pod.Spec.Containers[0].Args, forNodes)
	}), err
}

func managesCloud(container corev1.Container) bool {
	repository, _, _ := strings.Cut(container.Image[strings.LastIndex(container.Image, "/")+1:], ":")
	return strings.HasSuffix(repository, "cloud-controller-manager") || strings.HasPrefix(repository, "cloud-provider-")
}

// rival returns the reason for another controller. Wherever that one runs, its lease shows it.
func (p pods) rival(ctx context.Context, client kubernetes.Interface, now time.Time) error {
	const fix = "remove it, or set controller-manager=false on the integrator"
	if len(p.others) > 0 {
		return reason.Blocked(CodeRival, "another cloud controller runs as %s", p.others[0].Name).WithFix(fix).WithDetail("pod kube-system/%s", p.others[0].Name)
	}
	if len(p.ours) > 0 {
		return nil
	}
	// Between two pods of our own, the lease is still the last one's.
	if _, err := client.AppsV1().DaemonSets(metav1.NamespaceSystem).Get(ctx, name, metav1.GetOptions{}); err == nil {
		return nil
	}
	lease, err := client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(ctx, leaseName, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil
	case err != nil:
		return fmt.Errorf("cannot look for cloud controllers: %w", err)
	case lease.Spec.HolderIdentity == nil || *lease.Spec.HolderIdentity == "":
		return nil
	case lease.Spec.RenewTime == nil || now.Sub(lease.Spec.RenewTime.Time) > leaseEnds:
		return nil
	}
	// The holder is a node's name and a random suffix. That of a controller which we have just withdrawn runs out by itself.
	holder, _, _ := strings.Cut(*lease.Spec.HolderIdentity, "_")
	return reason.Blocked(CodeRival, "another cloud controller runs on %s", holder).WithFix(fix).WithDetail("it holds lease kube-system/%s", leaseName)
}

// whyNotReady says why no pod is ready, and is nil if one is. It is a note, since the cluster works without.
func (p pods) whyNotReady(ctx context.Context, client kubernetes.Interface) *reason.Reason {
	if slices.ContainsFunc(p.ours, func(pod corev1.Pod) bool { return workload.Ready(&pod) }) {
		return nil
	}
	if len(p.ours) == 0 {
		return reason.Note(CodeUnavailable, "the cloud controller has no pod yet")
	}
	pod := &p.ours[0]
	obstacle := workload.Diagnose(ctx, client, pod)
	cause := reason.Note(CodeUnavailable, "the cloud controller %s", obstacle.Text)
	if obstacle.Trouble == workload.NoImage {
		cause = reason.Note(CodeUnavailable, "cannot pull image %s", pod.Spec.Containers[0].Image)
	}
	return cause.WithDetail("pod kube-system/%s %s; there are no load balancers until it runs", pod.Name, obstacle.Text)
}

// lastError returns the controllers' last error about a node. They tell of it only in their log.
func (p pods) lastError(ctx context.Context, client kubernetes.Interface, node string) string {
	for _, pod := range p.ours {
		log, _ := client.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{TailLines: new(int64(200))}).DoRaw(ctx)
		if said := lastErrorIn(string(log), node); said != "" {
			return said
		}
	}
	return ""
}

func lastErrorIn(log, node string) string {
	opening := fmt.Sprintf("error syncing '%s': ", node)
	start := strings.LastIndex(log, opening)
	if start < 0 {
		return ""
	}
	line, _, _ := strings.Cut(log[start+len(opening):], "\n")
	line, _, _ = strings.Cut(line, ", requeuing")
	// Each error on the way has quoted the one before.
	line = strings.NewReplacer(`\`, "", `"`, "").Replace(line)
	return strings.TrimPrefix(line, fmt.Sprintf("failed to get instance metadata for node %s: ", node))
}
