package renewal

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"leadline/lib/base/pki"
	"leadline/lib/base/reason"
	"leadline/lib/kube"
)

// CodeStalePods is pods that have run since before an old CA was dropped.
const CodeStalePods reason.Code = "pods-trust-old-ca"

// DropAuthorities leaves only these CAs where aggregated API servers look whom to let in.
// The API servers add theirs to that list, and take one out only when it has expired.
func DropAuthorities(ctx context.Context, client kubernetes.Interface, clients, frontProxy pki.PEM) error {
	const name = "extension-apiserver-authentication"
	patch, err := json.Marshal(map[string]map[string]pki.PEM{"data": {"client-ca-file": clients, "requestheader-client-ca-file": frontProxy}})
	if err == nil {
		_, err = client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("cannot take the old CA out of ConfigMap %s: %w", name, err)
	}
	return nil
}

// StalePods names the pods with a container that mounts the cluster's CA, and has run since before a time.
// client-go reads that file once. The probe pods never do.
func StalePods(ctx context.Context, client kubernetes.Interface, before time.Time) (names []string, err error) {
	old := func(container corev1.ContainerStatus) bool {
		return container.State.Running != nil && container.State.Running.StartedAt.Time.Before(before)
	}
	err = kube.EachPod(ctx, client, func(pod corev1.Pod) {
		if slices.ContainsFunc(pod.Spec.Volumes, holdsCA) && slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), old) {
			names = append(names, pod.Namespace+"/"+pod.Name)
		}
	})
	if err != nil {
		return nil, fmt.Errorf("cannot list the pods: %w", err)
	}
	slices.Sort(names)
	return names, nil
}

func holdsCA(volume corev1.Volume) bool {
	const name = "kube-root-ca.crt"
	projects := func(source corev1.VolumeProjection) bool {
		return source.ConfigMap != nil && source.ConfigMap.Name == name
	}
	return volume.ConfigMap != nil && volume.ConfigMap.Name == name || volume.Projected != nil && slices.ContainsFunc(volume.Projected.Sources, projects)
}

// Restart has the workloads among some objects replace their pods for a CA that was dropped at this time, if one was.
func Restart(objects []runtime.Object, dropped time.Time) {
	if dropped.IsZero() {
		return
	}
	for _, object := range objects {
		var pod *corev1.PodTemplateSpec
		switch workload := object.(type) {
		case *appsv1.Deployment:
			pod = &workload.Spec.Template
		case *appsv1.DaemonSet:
			pod = &workload.Spec.Template
		default:
			continue
		}
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, kube.Prefix+"ca-dropped", dropped.Format(time.RFC3339))
	}
}
