package builtin

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes"

	"leadline/lib/base/family"
	"leadline/lib/base/reason"
	"leadline/lib/kube"
	"leadline/lib/kube/workload"
	"leadline/lib/machine/host"
	"leadline/lib/node/enrol"
)

const (
	// CodeDNSUnavailable means that no CoreDNS pod is ready yet.
	CodeDNSUnavailable reason.Code = "dns-unavailable"
	// CodeDNSCrashing means that a CoreDNS pod keeps exiting.
	CodeDNSCrashing reason.Code = "dns-crashing"

	dnsName = "coredns"

	dnsHealthPort  = 8080
	dnsReadyPort   = 8181
	dnsMetricsPort = 9153

	dnsMaxReplicas = 2
)

// coreDNS is the cluster's DNS server.
func coreDNS() workload.System {
	return workload.System{Namespace: metav1.NamespaceSystem, Name: dnsName, App: kube.DNSApp}
}

func describeCoreDNS(ctx context.Context, c Cluster, image string) ([]runtime.Object, error) {
	const role = "system:coredns"
	system, id, nodes, watch := coreDNS(), c.Keys.Identity, 1+len(c.Others), []string{"list", "watch"}
	if image == "" || !id.DNSService().IsValid() {
		return nil, errors.New("cannot set up CoreDNS without an image and a Service address")
	}
	if len(validation.IsDNS1123Subdomain(id.Domain)) > 0 {
		return nil, fmt.Errorf("cannot set up CoreDNS: %q is no domain", id.Domain)
	}
	port, err := c.dnsPort(ctx)
	if err != nil {
		return nil, err
	}
	_, upstream := host.Machine{Root: c.Unit.Root}.Resolvers()
	config := dnsFiles(id.Domain, upstream, c.Settings.DNS)
	objects := []runtime.Object{
		&corev1.ServiceAccount{ObjectMeta: system.Meta()},
		&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: role}, Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{""}, Resources: []string{"endpoints", "namespaces", "pods", "services"}, Verbs: watch},
			{APIGroups: []string{"discovery.k8s.io"}, Resources: []string{"endpointslices"}, Verbs: watch},
		}},
		system.Bind(role, role),
		&corev1.ConfigMap{ObjectMeta: system.Meta(), Data: config},
		dnsService(id.DNSService(), id.DNSService6()),
		dnsDeployment(dnsContainer(image, port), config[corefileKey]+config[hostsKey], c.nameServers(), int32(min(nodes, dnsMaxReplicas))),
	}
	// Without a spare node an evicted replica has nowhere to go, and a budget
	// would hold the next drain for good.
	if nodes > dnsMaxReplicas {
		objects = append(objects, &policyv1.PodDisruptionBudget{ObjectMeta: system.Meta(), Spec: policyv1.PodDisruptionBudgetSpec{
			Selector:                   system.Selector(),
			MaxUnavailable:             new(intstr.FromInt32(1)),
			UnhealthyPodEvictionPolicy: new(policyv1.AlwaysAllow),
		}})
	}
	return objects, nil
}

// dnsPort returns the pods' port to which the Service leads. That stays the old one while some node
// would cut off the pods whose policy names it, and never goes back, since policies then name 53.
func (c Cluster) dnsPort(ctx context.Context) (int32, error) {
	if !slices.ContainsFunc(c.Others, func(other enrol.Applicant) bool { return !other.AliasesDNS }) {
		return kube.DNSPort, nil
	}
	running, err := coreDNS().Container(ctx, c.Pods.Client)
	if slices.ContainsFunc(running.Ports, func(port corev1.ContainerPort) bool { return port.ContainerPort == kube.DNSPort }) {
		return kube.DNSPort, nil
	}
	return kube.OldDNSPort, err
}

func dnsService(addr, addr6 netip.Addr) *corev1.Service {
	meta := coreDNS().Meta()
	meta.Name = kube.DNSApp
	service := &corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{
		Selector:  coreDNS().Labels(),
		ClusterIP: addr.String(),
		Ports: []corev1.ServicePort{
			{Name: "dns", Protocol: corev1.ProtocolUDP, Port: kube.DNSPort, TargetPort: intstr.FromString("dns")},
			{Name: "dns-tcp", Protocol: corev1.ProtocolTCP, Port: kube.DNSPort, TargetPort: intstr.FromString("dns-tcp")},
			{Name: "metrics", Protocol: corev1.ProtocolTCP, Port: dnsMetricsPort, TargetPort: intstr.FromString("metrics")},
		},
	}}
	if addr6.IsValid() {
		service.Spec.ClusterIPs, service.Spec.IPFamilyPolicy = family.Texts(addr, addr6), new(corev1.IPFamilyPolicyRequireDualStack)
	}
	return service
}

func dnsDeployment(container corev1.Container, corefile, nameServers string, replicas int32) *appsv1.Deployment {
	system := coreDNS()
	pod := system.Pod(container, system.ConfigVolume())
	// A new Corefile rolls out at once, and a bad one stops at the first pod.
	pod.Annotations = map[string]string{kube.Prefix + "corefile": fmt.Sprintf("%.8x", sha256.Sum256([]byte(corefile)))}
	// kubelet gives a pod its node's name servers once, when it starts.
	pod.Annotations[kube.Prefix+"name-servers"] = nameServers
	pod.Spec.DNSPolicy = corev1.DNSDefault
	pod.Spec.SecurityContext = bindsFrom(kube.DNSPort)
	pod.Spec.Tolerations = workload.Tolerations(kube.ControlPlaneLabel, "CriticalAddonsOnly")
	pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
			LabelSelector: system.Selector(),
			TopologyKey:   corev1.LabelHostname,
			// A new revision may start beside the old one, or it could not roll on one node.
			MatchLabelKeys: []string{appsv1.DefaultDeploymentUniqueLabelKey},
		}},
	}}
	// A replica on a master outlasts the loss of every worker.
	pod.Spec.Affinity.NodeAffinity = &corev1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{
		Weight: 100,
		Preference: corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{
			{Key: kube.ControlPlaneLabel, Operator: corev1.NodeSelectorOpExists},
		}},
	}}}
	return &appsv1.Deployment{ObjectMeta: system.Meta(), Spec: appsv1.DeploymentSpec{
		Replicas: &replicas, Selector: system.Selector(), Template: pod,
		Strategy: appsv1.DeploymentStrategy{Type: appsv1.RollingUpdateDeploymentStrategyType, RollingUpdate: &appsv1.RollingUpdateDeployment{
			MaxSurge: new(intstr.FromInt32(1)), MaxUnavailable: new(intstr.FromInt32(replicas - 1)),
		}},
	}}
}

// bindsFrom lets a pod listen on a low port without root or a capability, and holds in the pod alone.
func bindsFrom(port int) *corev1.PodSecurityContext {
	return &corev1.PodSecurityContext{Sysctls: []corev1.Sysctl{{Name: "net.ipv4.ip_unprivileged_port_start", Value: strconv.Itoa(port)}}}
}

func dnsContainer(image string, dnsPort int32) corev1.Container {
	get := func(path string, port int32) corev1.ProbeHandler {
		return corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromInt32(port)}}
	}
	return corev1.Container{
		Name:            dnsName,
		Image:           image,
		ImagePullPolicy: corev1.PullIfNotPresent,
		Args:            []string{"-conf", dnsFolder + "/" + corefileKey},
		VolumeMounts:    []corev1.VolumeMount{{Name: "config", MountPath: dnsFolder, ReadOnly: true}},
		Ports: []corev1.ContainerPort{
			{Name: "dns", Protocol: corev1.ProtocolUDP, ContainerPort: dnsPort},
			{Name: "dns-tcp", Protocol: corev1.ProtocolTCP, ContainerPort: dnsPort},
			{Name: "metrics", Protocol: corev1.ProtocolTCP, ContainerPort: dnsMetricsPort},
		},
		Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("70Mi")},
			Limits:   corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("512Mi")},
		},
		// A deploy waits for the first success, so this one runs every second.
		ReadinessProbe: &corev1.Probe{ProbeHandler: get("/ready", dnsReadyPort), PeriodSeconds: 1, TimeoutSeconds: 3, FailureThreshold: 5},
		LivenessProbe:  &corev1.Probe{ProbeHandler: get("/health", dnsHealthPort), InitialDelaySeconds: 60, TimeoutSeconds: 5, FailureThreshold: 5},
	}
}

// checkCoreDNS returns nil when a pod answers and none keeps crashing. It does not wait.
func checkCoreDNS(ctx context.Context, pods *workload.Monitor) error {
	switch state, err := pods.Examine(ctx, coreDNS()); {
	case state.Trouble == workload.Crashing:
		return reason.Blocked(CodeDNSCrashing, "CoreDNS %s", state.Text).
			WithFix("kubectl -n kube-system logs %s", state.Pod.Name).WithDetail("%s", state.Detail())
	case err != nil || state.Serving:
		return err
	case state.Pod != nil:
		return reason.Waiting(CodeDNSUnavailable, "CoreDNS %s", state.Text).WithDetail("%s", state.Detail())
	}
	return whyNoDNSPods(ctx, pods.Client)
}

func whyNoDNSPods(ctx context.Context, client kubernetes.Interface) error {
	deployment, err := client.AppsV1().Deployments(metav1.NamespaceSystem).Get(ctx, dnsName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return reason.Waiting(CodeDNSUnavailable, "CoreDNS waits for the leading master to create it")
	} else if err != nil {
		return fmt.Errorf("cannot read CoreDNS's Deployment: %w", err)
	}
	if replicas := deployment.Spec.Replicas; replicas != nil && *replicas == 0 {
		return reason.Blocked(CodeDNSUnavailable, "CoreDNS is scaled to 0").WithFix("kubectl -n kube-system scale deployment coredns --replicas 2")
	}
	for _, condition := range deployment.Status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue {
			return reason.Waiting(CodeDNSUnavailable, "CoreDNS gets no pod: %s", condition.Message).WithDetail("%s", condition.Message)
		}
	}
	return reason.Waiting(CodeDNSUnavailable, "CoreDNS waits for the controller manager to create its pods")
}

// DropBudgets deletes the disruption budget of the charm's own pods. The next leader makes it again.
func DropBudgets(ctx context.Context, client kubernetes.Interface) error {
	err := client.PolicyV1().PodDisruptionBudgets(metav1.NamespaceSystem).Delete(ctx, dnsName, metav1.DeleteOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
