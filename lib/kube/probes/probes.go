// Package probes describes the two pods with which each node is tried, and keeps them there.
//
// The resident stays, as a user's running pod does, and other nodes call it. The starter is
// deleted by its node's agent again and again, and the leading master makes the next.
package probes

import (
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"leadline/lib/base/family"
	"leadline/lib/kube"
	"leadline/lib/kube/workload"
)

const (
	// Port is where both pods serve.
	Port = 8080
	// HostPort leads to the resident. It is open on an address inside the pod range alone.
	HostPort = 10270

	// ImageAnnotation is how a Node's agent asks for the pods, and says which image the node has for them.
	ImageAnnotation = kube.Prefix + "probe-image"
	// ResidentAnnotation is how the agent says where the resident is, under the operator's own CNI.
	ResidentAnnotation = kube.Prefix + "resident"
	// ResidentLabel has a value of its own on each resident, so that a Service can select one.
	ResidentLabel = kube.Prefix + "resident"
	// Condition is whether a Node's pods work. Its agent keeps it.
	Condition corev1.NodeConditionType = "LeadlinePodsWork"

	// Container is the name of their one container.
	Container = "probe"

	name = "leadline-probe"
)

// Role is which of the two a pod is.
type Role string

// The roles.
const (
	Resident Role = "resident"
	Starter  Role = "starter"
)

// On returns the name of the role's pod on a node.
func (r Role) On(node string) string { return string(r) + "-" + node }

// Doors returns where the resident of a Node is called, in each family: on the gateway of its pods.
// The operator's own CNI may have neither a gateway nor hostPorts, and there it is called at its own addresses.
func Doors(node *corev1.Node) (doors []netip.AddrPort) {
	if ownCNI(node) {
		four, six := family.Addrs(strings.Fields(node.Annotations[ResidentAnnotation])...)
		for _, addr := range family.Valid(four, six) {
			doors = append(doors, netip.AddrPortFrom(addr, Port))
		}
		return doors
	}
	for _, text := range kube.PodRanges(node) {
		if subnet, err := netip.ParsePrefix(text); err == nil {
			doors = append(doors, netip.AddrPortFrom(subnet.Addr().Next(), HostPort))
		}
	}
	return doors
}

// Door returns the one of a family. It is invalid until there is one.
func Door(node *corev1.Node, f family.Family) netip.AddrPort {
	for _, door := range Doors(node) {
		if family.Of(door.Addr()) == f {
			return door
		}
	}
	return netip.AddrPort{}
}

func ownCNI(node *corev1.Node) bool { return node.Annotations[kube.PortsAnnotation] != "" }

func hostPorts(node *corev1.Node) (ports []corev1.ContainerPort) {
	for _, door := range Doors(node) {
		if !ownCNI(node) {
			ports = append(ports, corev1.ContainerPort{ContainerPort: Port, HostPort: HostPort, HostIP: door.Addr().String()})
		}
	}
	return ports
}

// Objects returns what the API must hold for the pods.
func Objects() []runtime.Object {
	// Below -10, no autoscaler adds or keeps a node for a pod.
	const priority = -1000
	named := metav1.ObjectMeta{Namespace: kube.ProbeNamespace, Name: name}
	return []runtime.Object{
		// Any stricter level refuses a hostPort.
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: kube.ProbeNamespace, Labels: map[string]string{"pod-security.kubernetes.io/enforce": "privileged"}}},
		&corev1.ServiceAccount{ObjectMeta: named},
		// Each node reads its resident's log as a user would, through the API.
		&rbacv1.Role{ObjectMeta: named, Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"pods/log"}, Verbs: []string{"get"}}}},
		&rbacv1.RoleBinding{
			ObjectMeta: named, RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: name},
			Subjects: []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: "system:nodes"}},
		},
		&schedulingv1.PriorityClass{
			ObjectMeta: metav1.ObjectMeta{Name: name}, Value: priority, PreemptionPolicy: new(corev1.PreemptNever),
			Description: "Leadline's probe pods give way to any other.",
		},
	}
}

// Spec returns that of a pod which serves on Port and has no rights. All else is as a user's would be.
func Spec(image string) corev1.PodSpec {
	return corev1.PodSpec{
		ServiceAccountName: name, PriorityClassName: name, TerminationGracePeriodSeconds: new(int64(1)),
		Containers: []corev1.Container{{
			Name: Container, Image: image, ImagePullPolicy: corev1.PullNever, Args: []string{"serve"},
			SecurityContext: workload.Confined(), TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		}},
	}
}

// Pod returns the role's pod for a Node.
func (r Role) Pod(node *corev1.Node) *corev1.Pod {
	// With its Node as its controller, the pod goes with the Node, and `kubectl drain` needs no flag for it.
	owner := metav1.OwnerReference{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID, Controller: new(true)}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: kube.ProbeNamespace, Name: r.On(node.Name), OwnerReferences: []metav1.OwnerReference{owner},
			Annotations: map[string]string{ImageAnnotation: node.Annotations[ImageAnnotation]},
		},
		Spec: Spec(node.Annotations[ImageAnnotation]),
	}
	pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	// An affinity, unlike a node's name, goes through the scheduler, and so never takes a place that a user's pod was given.
	pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchFields: []corev1.NodeSelectorRequirement{{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node.Name}}},
		}}},
	}}
	if r == Resident {
		pod.Labels = map[string]string{ResidentLabel: string(node.UID)}
		pod.Spec.Containers[0].Ports = hostPorts(node)
	}
	return pod
}
