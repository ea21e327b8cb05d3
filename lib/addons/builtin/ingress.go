package builtin

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"leadline/lib/base/reason"
	"leadline/lib/kube"
	"leadline/lib/kube/workload"
	"leadline/lib/node"
	"leadline/lib/node/enrol"
)

// CodeIngressUnavailable is an ingress that has no ready pod.
const CodeIngressUnavailable reason.Code = "ingress-unavailable"

const (
	ingressController = "traefik.io/ingress-controller"
	gatewayGroup      = "gateway.networking.k8s.io"
	ingressHealthPort = 8080
	// retryConfig passes a request on to another pod while none has taken a byte of it.
	// The pods of a dead node stay in their Services for most of a minute, and each try may meet one again.
	retryConfig = "http: {middlewares: {retry: {retry: {attempts: 10}}}}\n"
)

// ingress is Traefik, on each node that takes pods.
func ingress() workload.System {
	return workload.System{Namespace: kube.IngressNamespace, Name: kube.IngressName}
}

// standing is the ingress's place among the cluster's IngressClasses.
type standing struct {
	isDefault bool
	// alone is set if no other Traefik has a class, whose Ingresses this one would take too.
	alone bool
}

// standingAmong gives way to the classes that were there first, and keeps what it has against those that come later.
func standingAmong(classes []networkingv1.IngressClass, onHostPorts bool) (standing, error) {
	isDefault := func(class networkingv1.IngressClass) bool {
		return class.Annotations[networkingv1.AnnotationIsDefaultIngressClass] == "true"
	}
	isOurs := func(class networkingv1.IngressClass) bool { return class.Name == kube.IngressClass }
	ours, others := slices.IndexFunc(classes, isOurs), slices.DeleteFunc(slices.Clone(classes), isOurs)
	if ours < 0 && len(others) > 0 && onHostPorts {
		return standing{}, reason.Blocked(CodeRival, "ingress controller %s may need ports 80 and 443", others[0].Name).
			WithFix("set load-balancer-cidrs, or enable-ingress=false")
	}
	return standing{
		isDefault: len(others) == 0 || ours >= 0 && isDefault(classes[ours]) && !slices.ContainsFunc(others, isDefault),
		alone:     !slices.ContainsFunc(others, func(class networkingv1.IngressClass) bool { return class.Spec.Controller == ingressController }),
	}, nil
}

func describeIngress(ctx context.Context, c Cluster, image string) ([]runtime.Object, error) {
	system, pooled := ingress(), len(c.Settings.Pool) > 0
	classes, err := c.Pods.Client.NetworkingV1().IngressClasses().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("cannot look for other ingress controllers: %w", err)
	}
	place, err := standingAmong(classes.Items, !pooled)
	if err != nil {
		return nil, err
	}
	container := ingressContainer(image)
	if !place.isDefault || !place.alone {
		// Without this it also serves the Ingresses that were made before there was a default class.
		container.Args = append(container.Args, "--providers.kubernetesingress.ingressclass="+kube.IngressClass)
	}
	objects := ingressAccess()
	if pooled {
		container.Args = append(container.Args, "--providers.kubernetesingress.ingressendpoint.publishedservice="+system.Namespace+"/"+system.Name,
			"--providers.kubernetesgateway.statusaddress.service.namespace="+system.Namespace, "--providers.kubernetesgateway.statusaddress.service.name="+system.Name)
		objects = append(objects, ingressService(container.Ports))
	} else {
		if addr := c.firstNodeWithPods(); addr.IsValid() {
			container.Args = append(container.Args, "--providers.kubernetesingress.ingressendpoint.ip="+addr.String(), "--providers.kubernetesgateway.statusaddress.ip="+addr.String())
		}
		for i, port := range container.Ports {
			container.Ports[i].HostPort = port.ContainerPort
		}
	}
	pod := system.Pod(container, system.ConfigVolume())
	pod.Spec.SecurityContext = bindsFrom(kube.HTTPPort)
	if !pooled {
		pod.Spec.PriorityClassName = "" // It would push out a pod that has the ports.
	}
	return append(objects,
		&corev1.ConfigMap{ObjectMeta: system.Meta(), Data: map[string]string{"retry.yaml": retryConfig}},
		system.OnNodes(pod, pooled),
		&networkingv1.IngressClass{
			ObjectMeta: metav1.ObjectMeta{Name: kube.IngressClass, Annotations: map[string]string{networkingv1.AnnotationIsDefaultIngressClass: fmt.Sprint(place.isDefault)}},
			Spec:       networkingv1.IngressClassSpec{Controller: ingressController},
		},
		&unstructured.Unstructured{Object: map[string]any{
			"apiVersion": gatewayGroup + "/v1", "kind": "GatewayClass", "spec": map[string]any{"controllerName": "traefik.io/gateway-controller"},
			"metadata": map[string]any{"name": kube.IngressClass, "labels": map[string]any{kube.AppLabel: kube.IngressClass}},
		}},
	), nil
}

// firstNodeWithPods returns the address that an Ingress shows where there is no pool. A new node does not change it.
func (c Cluster) firstNodeWithPods() netip.Addr {
	nodes := append([]enrol.Applicant{{Unit: c.Unit.Unit}}, c.Others...)
	nodes[0].Addr, nodes[0].Taints = c.Addr, c.Settings.Node.Taints()
	if nodes = slices.DeleteFunc(nodes, func(a enrol.Applicant) bool { return !node.TakesPods(a.Taints) }); len(nodes) == 0 {
		return netip.Addr{}
	}
	return slices.MinFunc(nodes, func(a, b enrol.Applicant) int { return a.Unit.Compare(b.Unit) }).Addr
}

func ingressContainer(image string) corev1.Container {
	const folder = "/etc/leadline"
	ping := corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/ping", Port: intstr.FromInt32(ingressHealthPort)}}
	container := corev1.Container{
		Image: image,
		Args: []string{
			"--global.checknewversion=false", "--global.sendanonymoususage=false",
			"--ping", fmt.Sprint("--entrypoints.traefik.address=:", ingressHealthPort),
			"--providers.file.directory=" + folder, "--serverstransport.forwardingtimeouts.dialtimeout=500ms",
			"--providers.kubernetesingress.allowemptyservices", "--providers.kubernetesingress.strictprefixmatching",
			"--providers.kubernetesgateway.labelselector=" + kube.AppLabel + "=" + kube.IngressClass,
			"--entrypoints.websecure.http.tls",
		},
		Ports:        []corev1.ContainerPort{{Name: "web", ContainerPort: kube.HTTPPort}, {Name: "websecure", ContainerPort: kube.HTTPSPort}},
		VolumeMounts: []corev1.VolumeMount{{Name: "config", MountPath: folder, ReadOnly: true}},
		// It answers a moment before it has read the routes.
		ReadinessProbe: &corev1.Probe{ProbeHandler: ping, InitialDelaySeconds: 3, PeriodSeconds: 2, TimeoutSeconds: 5},
		LivenessProbe:  &corev1.Probe{ProbeHandler: ping, InitialDelaySeconds: 60, TimeoutSeconds: 5},
	}
	for _, port := range container.Ports {
		entry := "--entrypoints." + port.Name
		// A pod that is to stop takes calls until every node has heard so.
		container.Args = append(container.Args, fmt.Sprint(entry, ".address=:", port.ContainerPort), entry+".asdefault",
			entry+".http.middlewares=retry@file", entry+".transport.lifecycle.requestacceptgracetimeout=5s")
	}
	return container
}

// ingressService keeps each call on the node that it arrives at. So Traefik sees the caller's address, and a dead node's pod gets none.
func ingressService(ports []corev1.ContainerPort) *corev1.Service {
	service := &corev1.Service{ObjectMeta: ingress().Meta(), Spec: corev1.ServiceSpec{
		Type: corev1.ServiceTypeLoadBalancer, Selector: ingress().Labels(),
		ExternalTrafficPolicy: corev1.ServiceExternalTrafficPolicyLocal, AllocateLoadBalancerNodePorts: new(false),
	}}
	for _, port := range ports {
		service.Spec.Ports = append(service.Spec.Ports, corev1.ServicePort{Name: port.Name, Port: port.ContainerPort, TargetPort: intstr.FromString(port.Name)})
	}
	return service
}

func ingressAccess() []runtime.Object {
	const role = "leadline:ingress"
	system, read := ingress(), []string{"get", "list", "watch"}
	gateway := []string{"gatewayclasses", "gateways", "httproutes", "grpcroutes", "tlsroutes", "referencegrants", "backendtlspolicies"}
	var statuses []string
	for _, resource := range gateway {
		statuses = append(statuses, resource+"/status")
	}
	return []runtime.Object{
		privilegedNamespace(system.Namespace),
		&corev1.ServiceAccount{ObjectMeta: system.Meta()},
		&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: role}, Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{""}, Resources: []string{"configmaps", "namespaces", "nodes", "secrets", "services"}, Verbs: read},
			{APIGroups: []string{"discovery.k8s.io"}, Resources: []string{"endpointslices"}, Verbs: read},
			{APIGroups: []string{networkingv1.GroupName}, Resources: []string{"ingressclasses", "ingresses"}, Verbs: read},
			{APIGroups: []string{networkingv1.GroupName}, Resources: []string{"ingresses/status"}, Verbs: []string{"update"}},
			{APIGroups: []string{gatewayGroup}, Resources: gateway, Verbs: read},
			{APIGroups: []string{gatewayGroup}, Resources: statuses, Verbs: []string{"update"}},
		}},
		system.Bind(role, role),
		// Kubernetes' own roles give a namespace's users its Ingresses, and know nothing of these.
		gatewayRole("view", read),
		gatewayRole("edit", []string{"create", "update", "patch", "delete", "deletecollection"}),
	}
}

func gatewayRole(partOf string, verbs []string) *rbacv1.ClusterRole {
	return &rbacv1.ClusterRole{
		ObjectMeta: metav1.ObjectMeta{Name: "leadline:gateways:" + partOf, Labels: map[string]string{"rbac.authorization.k8s.io/aggregate-to-" + partOf: "true"}},
		Rules: []rbacv1.PolicyRule{{
			APIGroups: []string{gatewayGroup}, Verbs: verbs,
			Resources: []string{"gateways", "httproutes", "grpcroutes", "tlsroutes", "referencegrants", "backendtlspolicies"},
		}},
	}
}
