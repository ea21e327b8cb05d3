package oracle

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const (
	// Namespace holds the oracle's pods, and starts the names of the namespaces that it makes to delete.
	Namespace = "oracle"

	serverPort = 8080
	hostPort   = 8088
	dataFile   = "/data/word"
)

func labelled(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": name}}
}

// podOn has stock settings, and leaves the binding to the scheduler.
func (o *Oracle) podOn(node string, args ...string) corev1.PodSpec {
	return corev1.PodSpec{
		NodeSelector: map[string]string{corev1.LabelHostname: node},
		Tolerations: []corev1.Toleration{
			{Key: "node-role.kubernetes.io/control-plane", Operator: corev1.TolerationOpExists},
			// Or else a node that the charm takes for broken would fail for that reason alone, and prove it right.
			{Key: "leadline.local/broken", Operator: corev1.TolerationOpExists},
		},
		TerminationGracePeriodSeconds: new(int64(1)),
		Containers:                    []corev1.Container{{Name: "app", Image: o.Image, Args: args}},
	}
}

func withVolume(pod corev1.PodSpec, source corev1.VolumeSource) corev1.PodSpec {
	pod.Volumes = []corev1.Volume{{Name: "data", VolumeSource: source}}
	pod.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}
	return pod
}

func smallClaim() corev1.PersistentVolumeClaimSpec {
	return corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Mi")}},
	}
}

func deployment(name string, pod corev1.PodSpec) *appsv1.Deployment {
	meta := labelled(name)
	return &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: meta.Labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: meta.Labels}, Spec: pod},
	}}
}

func service(name string) *corev1.Service {
	meta := labelled(name)
	return &corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{
		Selector: meta.Labels,
		Ports:    []corev1.ServicePort{{Port: serverPort, TargetPort: intstr.FromInt32(serverPort)}},
	}}
}
