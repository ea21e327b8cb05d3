package kube

import corev1 "k8s.io/api/core/v1"

// The cluster's own ports.
const (
	APIPort     = 6443
	KubeletPort = 10250
	// SpeakerPort is where the nodes that answer for the pool's addresses watch each other, over TCP and UDP.
	SpeakerPort = 7946
	// HTTPPort and HTTPSPort are the ingress's.
	HTTPPort  = 80
	HTTPSPort = 443
)

// The images that a node imports only once the cluster has a use for them.
const (
	PoolControllerImage = "metallb-controller"
	PoolSpeakerImage    = "metallb-speaker"
	IngressImage        = IngressName
)

// WebhookAddress is where each master's agent answers its own API server.
const WebhookAddress = "127.0.0.1:6445"

const (
	// KubeletRoot is where kubelet keeps its pods.
	KubeletRoot = "/var/lib/kubelet"
	// VolumeFolder holds a node's local volumes, and outlasts its unit.
	VolumeFolder = "/var/lib/local-path"
	// DirectoryNamespace holds what nodes may know of each other's pods, to enforce NetworkPolicy.
	DirectoryNamespace = "leadline-pods"
	// ProbeNamespace holds the pods with which the cluster is tried, and nothing of users'.
	ProbeNamespace = "leadline-probes"
	// PoolNamespace holds MetalLB.
	PoolNamespace = "leadline-metallb"
	// PoolName is that of the pool there.
	PoolName = "leadline"
	// IngressNamespace holds the ingress.
	IngressNamespace = "leadline-ingress"
	// IngressName is that of its pods and their Service.
	IngressName = "traefik"
	// IngressClass is the name of its IngressClass and its GatewayClass.
	IngressClass = "leadline"
	// UsersSet is the set of add-ons that the master's resource holds, and the name of that resource.
	UsersSet = "addons"
	// DefaultClassAnnotation is "true" on the StorageClass of claims that name none.
	DefaultClassAnnotation = "storageclass.kubernetes.io/is-default-class"
)

const (
	// Prefix begins every label and annotation of Leadline's.
	Prefix = "leadline.local/"
	// UnitAnnotation names the unit that a Node belongs to.
	UnitAnnotation = Prefix + "unit"
	// AddressAnnotation is where a Node's kubelet listens, or will.
	AddressAnnotation = Prefix + "address"
	// PortsAnnotation is on the Nodes of a cluster with the operator's own CNI. It lists the ports on which the node answers probes.
	PortsAnnotation = Prefix + "cni-ports"
	// UpgradeAnnotation is how the leading master tells one worker that its turn has come.
	UpgradeAnnotation = Prefix + "upgrade"
	// StepAnnotation is the step of a rotation for which a Node has its turn.
	StepAnnotation = Prefix + "step"
	// MadeByAnnotation names the set of add-ons that created an object.
	MadeByAnnotation = Prefix + "made-by"
	// LedgerLabel names the set of add-ons that a ConfigMap keeps track of.
	LedgerLabel = Prefix + "ledger-of"
	// ControlPlaneLabel marks the Nodes of masters.
	ControlPlaneLabel = "node-role.kubernetes.io/control-plane"
	// VerdictCondition is the Node condition that mirrors its unit's status.
	VerdictCondition corev1.NodeConditionType = "LeadlineReady"
)

// The groups of certificates that are not nodes.
const (
	// AdminGroup is that of get-kubeconfig. Unlike system:masters, its binding can be removed.
	AdminGroup = "leadline:admins"
	// KubeletClientGroup is that of the API server when it calls a kubelet.
	KubeletClientGroup = "leadline:kubelet-clients"
)

// Condition returns a Node's condition of one type, which is zero if it has none.
func Condition(node *corev1.Node, kind corev1.NodeConditionType) corev1.NodeCondition {
	for _, condition := range node.Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return corev1.NodeCondition{}
}

// Ready reports whether a Node's kubelet says that it is ready.
func Ready(node *corev1.Node) bool {
	return Condition(node, corev1.NodeReady).Status == corev1.ConditionTrue
}

// Started reports whether a Node's kubelet has ever reported, and so has passed the gate.
func Started(node *corev1.Node) bool { return node.Status.NodeInfo.KubeletVersion != "" }
