package workload

import (
	"cmp"
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes"

	"leadline/lib/base/options"
	"leadline/lib/kube"
)

const (
	appLabel = "k8s-app"
	// deadNodeSeconds is how long a pod stays on a node that was declared dead.
	deadNodeSeconds = 15
)

// System names a workload of the cluster's own, with its account and its roles.
type System struct {
	Namespace, Name string
	// App, if set, labels it in place of its name.
	App string
}

// Labels returns those of its objects and its pods.
func (s System) Labels() map[string]string { return map[string]string{appLabel: cmp.Or(s.App, s.Name)} }

// Meta returns that of its objects in its namespace.
func (s System) Meta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: s.Namespace, Name: s.Name, Labels: s.Labels()}
}

// Selector selects its pods.
func (s System) Selector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: s.Labels()}
}

// Owns reports whether a pod is one of its own.
func (s System) Owns(pod corev1.Pod) bool {
	return pod.Namespace == s.Namespace && pod.Labels[appLabel] == s.Labels()[appLabel]
}

func (s System) account() []rbacv1.Subject {
	return []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: s.Namespace, Name: s.Name}}
}

// Bind returns the binding of its account to a ClusterRole.
func (s System) Bind(name, clusterRole string) *rbacv1.ClusterRoleBinding {
	return &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Subjects: s.account(),
		RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: clusterRole},
	}
}

// BindRole returns the binding of its account to a Role of its namespace.
func (s System) BindRole(role string) *rbacv1.RoleBinding {
	return &rbacv1.RoleBinding{ObjectMeta: s.Meta(), Subjects: s.account(), RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: role}}
}

// ConfigVolume returns the volume "config", which holds the ConfigMap of its name.
func (s System) ConfigVolume() corev1.Volume {
	source := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: s.Name}}
	return corev1.Volume{Name: "config", VolumeSource: corev1.VolumeSource{ConfigMap: source}}
}

// Tolerations let a pod onto a master with these taints, and move it soon off a node that has died.
func Tolerations(taints ...string) []corev1.Toleration {
	var tolerations []corev1.Toleration
	for _, key := range taints {
		tolerations = append(tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists})
	}
	for _, key := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		tolerations = append(tolerations, corev1.Toleration{
			Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(deadNodeSeconds)),
		})
	}
	return tolerations
}

// Pod returns a pod of one confined container, which runs under its account and is the last to be evicted.
func (s System) Pod(container corev1.Container, volumes ...corev1.Volume) corev1.PodTemplateSpec {
	container.SecurityContext, container.TerminationMessagePolicy = Confined(), corev1.TerminationMessageFallbackToLogsOnError
	return corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: s.Labels()}, Spec: corev1.PodSpec{
		ServiceAccountName: s.Name, PriorityClassName: "system-cluster-critical", Containers: []corev1.Container{container}, Volumes: volumes,
	}}
}

// OnMaster returns a Deployment of one Pod on a master with these taints, so that no worker holds its token.
func (s System) OnMaster(taints []options.Taint, container corev1.Container, volumes ...corev1.Volume) *appsv1.Deployment {
	var keys []string
	for _, taint := range taints {
		keys = append(keys, taint.Key)
	}
	pod := s.Pod(container, volumes...)
	s.fit(&pod.Spec.Containers[0], corev1.PullIfNotPresent)
	pod.Spec.NodeSelector, pod.Spec.Tolerations = map[string]string{kube.ControlPlaneLabel: ""}, Tolerations(keys...)
	return &appsv1.Deployment{ObjectMeta: s.Meta(), Spec: appsv1.DeploymentSpec{Selector: s.Selector(), Template: pod}}
}

// OnNodes returns a DaemonSet of one Pod for each node that takes ordinary ones. With overlap a new pod is ready before the old one stops.
func (s System) OnNodes(pod corev1.PodTemplateSpec, overlap bool) *appsv1.DaemonSet {
	// kubelet soon looks again for an image that it may not pull, and ever later for one that it could not.
	s.fit(&pod.Spec.Containers[0], corev1.PullNever)
	update := appsv1.RollingUpdateDaemonSet{MaxSurge: new(intstr.FromInt32(0)), MaxUnavailable: new(intstr.FromInt32(1))}
	if overlap {
		update.MaxSurge, update.MaxUnavailable = update.MaxUnavailable, update.MaxSurge
	}
	return &appsv1.DaemonSet{ObjectMeta: s.Meta(), Spec: appsv1.DaemonSetSpec{
		Selector: s.Selector(), Template: pod, UpdateStrategy: appsv1.DaemonSetUpdateStrategy{Type: appsv1.RollingUpdateDaemonSetStrategyType, RollingUpdate: &update},
	}}
}

func (s System) fit(container *corev1.Container, pull corev1.PullPolicy) {
	container.Name, container.ImagePullPolicy = s.Name, cmp.Or(container.ImagePullPolicy, pull)
	container.Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("20m"), corev1.ResourceMemory: resource.MustParse("50Mi")}
}

// Container returns that of its Deployment or DaemonSet as it was last applied, and the zero value before there is one.
func (s System) Container(ctx context.Context, client kubernetes.Interface) (corev1.Container, error) {
	var pod corev1.PodTemplateSpec
	deployment, err := client.AppsV1().Deployments(s.Namespace).Get(ctx, s.Name, metav1.GetOptions{})
	if err == nil {
		pod = deployment.Spec.Template
	} else if apierrors.IsNotFound(err) {
		var daemons *appsv1.DaemonSet
		if daemons, err = client.AppsV1().DaemonSets(s.Namespace).Get(ctx, s.Name, metav1.GetOptions{}); err == nil {
			pod = daemons.Spec.Template
		}
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return corev1.Container{}, fmt.Errorf("cannot read the workload of %s: %w", s.Name, err)
	}
	for _, container := range pod.Spec.Containers {
		if container.Name == s.Name {
			return container, nil
		}
	}
	return corev1.Container{}, nil
}
