// Package coredns is the cluster's DNS server, as an add-on.
package coredns

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/netip"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	"leadline/lib/addons"
	"leadline/lib/kube"
	"leadline/lib/kube/workload"
)

const (
	name = "coredns"
	// serviceName is also the value of the label by which other tools find the pods.
	serviceName = "kube-dns"

	// dnsPort is a high one, since the server does not run as root.
	dnsPort     = 1053
	healthPort  = 8080
	readyPort   = 8181
	metricsPort = 9153

	maxReplicas = 2
)

// DNS is how a cluster's CoreDNS is set up.
type DNS struct {
	// Image is on every node already.
	Image string
	// Service is the address that kubelet gives to pods.
	Service netip.Addr
	Domain  string
	// Nodes is the number of nodes in the cluster.
	Nodes int
	// Upstream is whether the nodes have a resolver to ask about other names.
	Upstream bool
}

// Set returns the objects to apply.
func (d DNS) Set() (addons.Set, error) {
	if d.Image == "" || !d.Service.IsValid() {
		return addons.Set{}, errors.New("cannot set up CoreDNS without an image and a Service address")
	}
	if len(validation.IsDNS1123Subdomain(d.Domain)) > 0 {
		return addons.Set{}, fmt.Errorf("cannot set up CoreDNS: %q is no domain", d.Domain)
	}
	typed := append(access(),
		&corev1.ConfigMap{ObjectMeta: named(name), Data: map[string]string{"Corefile": d.corefile()}},
		d.service(), d.deployment())
	// Without a spare node an evicted replica has nowhere to go, and a budget
	// would hold the next drain for good.
	if d.Nodes > maxReplicas {
		typed = append(typed, &policyv1.PodDisruptionBudget{ObjectMeta: named(name), Spec: policyv1.PodDisruptionBudgetSpec{
			Selector:                   selector(),
			MaxUnavailable:             new(intstr.FromInt32(1)),
			UnhealthyPodEvictionPolicy: new(policyv1.AlwaysAllow),
		}})
	}
	return addons.Set{Name: name, Typed: typed}, nil
}

// System returns where it runs.
func System() workload.System {
	return workload.System{Namespace: metav1.NamespaceSystem, Name: name, App: serviceName}
}

func labels() map[string]string { return System().Labels() }

func selector() *metav1.LabelSelector { return &metav1.LabelSelector{MatchLabels: labels()} }

func named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Namespace: metav1.NamespaceSystem, Labels: labels()}
}

// corefile serves only the cluster's zones when there is no upstream, so that
// other names are refused at once.
func (d DNS) corefile() string {
	zones := fmt.Sprintf("%[1]s:%[2]d in-addr.arpa:%[2]d ip6.arpa:%[2]d", d.Domain, dnsPort)
	var reverse, forward string
	if d.Upstream {
		zones = fmt.Sprintf(".:%d", dnsPort)
		reverse = "        fallthrough in-addr.arpa ip6.arpa\n"
		forward = "    forward . /etc/resolv.conf {\n        max_concurrent 1000\n    }\n    loop\n"
	}
	return fmt.Sprintf(`%[1]s {
    errors
    health :%[2]d {
        lameduck 5s
    }
    ready :%[3]d
    prometheus :%[4]d
    kubernetes %[5]s in-addr.arpa ip6.arpa {
        pods insecure
        ttl 30
%[6]s    }
%[7]s    cache 30 {
        disable success %[5]s
        disable denial %[5]s
    }
    loadbalance
    reload
}
`, zones, healthPort, readyPort, metricsPort, d.Domain, reverse, forward)
}

func access() []runtime.Object {
	const role = "system:coredns"
	watch := []string{"list", "watch"}
	return []runtime.Object{
		&corev1.ServiceAccount{ObjectMeta: named(name)},
		&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: role}, Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{""}, Resources: []string{"endpoints", "namespaces", "pods", "services"}, Verbs: watch},
			{APIGroups: []string{"discovery.k8s.io"}, Resources: []string{"endpointslices"}, Verbs: watch},
		}},
		System().Bind(role, role),
	}
}

func (d DNS) service() *corev1.Service {
	return &corev1.Service{ObjectMeta: named(serviceName), Spec: corev1.ServiceSpec{
		Selector:  labels(),
		ClusterIP: d.Service.String(),
		Ports: []corev1.ServicePort{
			{Name: "dns", Protocol: corev1.ProtocolUDP, Port: 53, TargetPort: intstr.FromString("dns")},
			{Name: "dns-tcp", Protocol: corev1.ProtocolTCP, Port: 53, TargetPort: intstr.FromString("dns-tcp")},
			{Name: "metrics", Protocol: corev1.ProtocolTCP, Port: metricsPort, TargetPort: intstr.FromString("metrics")},
		},
	}}
}

func (d DNS) deployment() *appsv1.Deployment {
	replicas := int32(min(max(d.Nodes, 1), maxReplicas))
	return &appsv1.Deployment{ObjectMeta: named(name), Spec: appsv1.DeploymentSpec{
		Replicas: &replicas,
		Selector: selector(),
		Strategy: appsv1.DeploymentStrategy{Type: appsv1.RollingUpdateDeploymentStrategyType, RollingUpdate: &appsv1.RollingUpdateDeployment{
			MaxSurge: new(intstr.FromInt32(1)), MaxUnavailable: new(intstr.FromInt32(replicas - 1)),
		}},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{
				Labels: labels(),
				// A new Corefile rolls out at once, and a bad one stops at the first pod.
				Annotations: map[string]string{kube.Prefix + "corefile": fmt.Sprintf("%.8x", sha256.Sum256([]byte(d.corefile())))},
			},
			Spec: corev1.PodSpec{
				ServiceAccountName: name,
				PriorityClassName:  "system-cluster-critical",
				DNSPolicy:          corev1.DNSDefault,
				Containers:         []corev1.Container{d.container()},
				Volumes: []corev1.Volume{{Name: "config", VolumeSource: corev1.VolumeSource{
					ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}},
				}}},
				Tolerations: workload.Tolerations(kube.ControlPlaneLabel, "CriticalAddonsOnly"),
				Affinity: &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
					RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
						LabelSelector: selector(),
						TopologyKey:   corev1.LabelHostname,
						// A new revision may start beside the old one, or it could not roll on one node.
						MatchLabelKeys: []string{appsv1.DefaultDeploymentUniqueLabelKey},
					}},
				}},
			},
		},
	}}
}

func (d DNS) container() corev1.Container {
	get := func(path string, port int32) corev1.ProbeHandler {
		return corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromInt32(port)}}
	}
	return corev1.Container{
		Name:            name,
		Image:           d.Image,
		ImagePullPolicy: corev1.PullIfNotPresent,
		Args:            []string{"-conf", "/etc/coredns/Corefile"},
		VolumeMounts:    []corev1.VolumeMount{{Name: "config", MountPath: "/etc/coredns", ReadOnly: true}},
		Ports: []corev1.ContainerPort{
			{Name: "dns", Protocol: corev1.ProtocolUDP, ContainerPort: dnsPort},
			{Name: "dns-tcp", Protocol: corev1.ProtocolTCP, ContainerPort: dnsPort},
			{Name: "metrics", Protocol: corev1.ProtocolTCP, ContainerPort: metricsPort},
		},
		Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("70Mi")},
			Limits:   corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("512Mi")},
		},
		// A deploy waits for the first success, so this one runs every second.
		ReadinessProbe:           &corev1.Probe{ProbeHandler: get("/ready", readyPort), PeriodSeconds: 1, TimeoutSeconds: 3, FailureThreshold: 5},
		LivenessProbe:            &corev1.Probe{ProbeHandler: get("/health", healthPort), InitialDelaySeconds: 60, TimeoutSeconds: 5, FailureThreshold: 5},
		SecurityContext:          workload.Confined(),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
}
