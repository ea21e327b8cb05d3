package podcheck

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"

	"leadline/lib/kube"
	"leadline/lib/kube/probes"
	"leadline/lib/kube/workload"
	"leadline/lib/machine/diagnose"
	"leadline/lib/node/containerd"
)

// ReadLog asks the API server for the end of a probe pod's log.
func ReadLog(ctx context.Context, client kubernetes.Interface, pod string) error {
	ctx, cancel := context.WithTimeout(ctx, kube.Timeout)
	defer cancel()
	end := &corev1.PodLogOptions{Container: probes.Container, TailLines: new(int64(1))}
	return client.CoreV1().Pods(kube.ProbeNamespace).GetLogs(pod, end).Do(ctx).Error()
}

// showsLog tries the way from the API server to kubelet, which exec and port-forward take too.
func (r *round) showsLog(ctx context.Context, pod containerd.Sandbox) *failure {
	if !r.isResident(pod) {
		return nil
	}
	err := r.ReadLog(ctx, probes.Resident.On(r.Node.Node))
	if !failsUsers(err) {
		return nil
	}
	return &failure{step: "kubectl logs and exec fail here", err: errors.New(workload.Gist(err.Error())), evidence: err.Error(), code: diagnose.CodeLogsFailing}
}

// failsUsers reports whether a user's request for a log would have met the same error. Silence is for the checks of ports and programs.
func failsUsers(err error) bool {
	status, answered := errors.AsType[*apierrors.StatusError](err)
	switch {
	case !answered, apierrors.IsNotFound(err), apierrors.IsTooManyRequests(err), apierrors.IsTimeout(err), apierrors.IsServerTimeout(err):
		return false
	case apierrors.IsMethodNotSupported(err):
		return false // The operator has turned kubelet's enableDebuggingHandlers off.
	case apierrors.IsUnauthorized(err), apierrors.IsForbidden(err):
		// That is how the API server passes on kubelet's refusal of it. Any other is its own refusal of this node.
		return status.ErrStatus.Details != nil && status.ErrStatus.Details.Kind == "pods/log"
	}
	return true
}
