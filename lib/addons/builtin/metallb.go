package builtin

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"leadline/lib/base/reason"
	"leadline/lib/controlplane"
	"leadline/lib/kube"
	"leadline/lib/kube/workload"
)

const (
	// CodePoolUnavailable is a part of MetalLB that has no ready pod.
	CodePoolUnavailable reason.Code = "pool-unavailable"
	// CodeRival is a controller of the operator's own, with which a built-in one would fight.
	CodeRival reason.Code = "addon-rival"

	metalLBGroup      = "metallb.io"
	metalLBHealthPort = 17472
)

// poolController gives each LoadBalancer Service an address of the pool.
func poolController() workload.System {
	return workload.System{Namespace: kube.PoolNamespace, Name: kube.PoolControllerImage}
}

// poolSpeaker runs on each node that takes pods. One of them answers ARP for each address.
func poolSpeaker() workload.System {
	return workload.System{Namespace: kube.PoolNamespace, Name: kube.PoolSpeakerImage}
}

func describeMetalLB(ctx context.Context, c Cluster, image string) ([]runtime.Object, error) {
	speakerImage, err := c.image(ctx, kube.PoolSpeakerImage, poolSpeaker(), imageOf)
	if err != nil {
		return nil, err
	}
	var addresses []any
	for _, r := range c.Settings.Pool {
		addresses = append(addresses, r.String())
	}
	// It is made from the cluster's keys, so that every leader gives the speakers the same.
	key := hmac.New(sha256.New, []byte(c.Keys.Credentials.ProbeKey))
	key.Write([]byte(kube.PoolSpeakerImage))
	speaker := poolSpeaker()
	return append(metalLBAccess(),
		&corev1.Secret{ObjectMeta: speaker.Meta(), Data: map[string][]byte{"secretkey": fmt.Appendf(nil, "%x", key.Sum(nil))}},
		&corev1.ConfigMap{ObjectMeta: speaker.Meta(), Data: map[string]string{
			"excludel2.yaml": `announcedInterfacesToExclude: ["^lo$", "^(cni|flannel|veth|kube-|docker|lxdbr|virbr)"]`,
		}},
		poolController().OnMaster(c.Settings.Node.Taints(), metalLBContainer(image, "", "--webhook-mode=disabled")),
		speaker.OnNodes(speakerPod(speakerImage), false),
		metalLBObject("IPAddressPool", map[string]any{"addresses": addresses, "avoidBuggyIPs": true}),
		metalLBObject("L2Advertisement", map[string]any{"ipAddressPools": []any{kube.PoolName}}),
	), nil
}

// metalLBObject is untyped, since its type would link MetalLB into the charm.
func metalLBObject(kind string, spec map[string]any) runtime.Object {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": metalLBGroup + "/v1beta1", "kind": kind, "spec": spec,
		"metadata": map[string]any{"namespace": kube.PoolNamespace, "name": kube.PoolName},
	}}
}

func fromField(name, field string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: field}}}
}

func metalLBContainer(image, healthHost string, args ...string) corev1.Container {
	get := func(path string) corev1.ProbeHandler {
		return corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Host: healthHost, Path: path, Port: intstr.FromInt32(metalLBHealthPort)}}
	}
	return corev1.Container{
		Image: image, ImagePullPolicy: corev1.PullNever, Args: append(args, "--port=0", "--log-level=warn"), Env: []corev1.EnvVar{fromField("METALLB_POD_NAME", "metadata.name")},
		ReadinessProbe: &corev1.Probe{ProbeHandler: get("/readyz"), PeriodSeconds: 2, TimeoutSeconds: 5},
		LivenessProbe:  &corev1.Probe{ProbeHandler: get("/healthz"), InitialDelaySeconds: 60, TimeoutSeconds: 5},
	}
}

// speakerPod is on the machine's own network, where it needs raw sockets. Only root can use a capability there.
func speakerPod(image string) corev1.PodTemplateSpec {
	const keyFolder = "/etc/speakers"
	system := poolSpeaker()
	container := metalLBContainer(image, "127.0.0.1", "--ml-secret-key-path="+keyFolder,
		"--ml-labels="+kube.AppLabel+"="+system.Name, "--ml-bindport="+strconv.Itoa(kube.SpeakerPort))
	container.Env = append(container.Env, fromField("METALLB_NODE_NAME", "spec.nodeName"), fromField("METALLB_ML_BIND_ADDR", "status.podIP"))
	container.VolumeMounts = []corev1.VolumeMount{{Name: "config", MountPath: "/etc/metallb", ReadOnly: true}, {Name: "key", MountPath: keyFolder, ReadOnly: true}}
	pod := system.Pod(container, system.ConfigVolume(), corev1.Volume{Name: "key", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: system.Name}}})
	security := pod.Spec.Containers[0].SecurityContext
	security.RunAsNonRoot, security.RunAsUser, security.Capabilities.Add = nil, new(int64(0)), []corev1.Capability{"NET_RAW"}
	pod.Spec.HostNetwork, pod.Spec.TerminationGracePeriodSeconds = true, new(int64(2))
	return pod
}

func metalLBAccess() []runtime.Object {
	core, own, read := []string{""}, []string{metalLBGroup}, []string{"get", "list", "watch"}
	objects := []runtime.Object{privilegedNamespace(kube.PoolNamespace)}
	for _, system := range []workload.System{poolController(), poolSpeaker()} {
		role := "leadline:" + system.Name
		everywhere := []rbacv1.PolicyRule{
			{APIGroups: core, Resources: []string{"namespaces", "nodes", "services"}, Verbs: read},
			{APIGroups: []string{"discovery.k8s.io"}, Resources: []string{"endpointslices"}, Verbs: read},
			{APIGroups: core, Resources: []string{"events"}, Verbs: []string{"create", "patch"}},
			{APIGroups: own, Resources: []string{"configurationstates", "servicel2statuses"}, Verbs: read},
		}
		written := []string{"configurationstates", "configurationstates/status"}
		if system == poolController() {
			everywhere = append(everywhere, rbacv1.PolicyRule{APIGroups: core, Resources: []string{"services/status"}, Verbs: []string{"update"}})
			written = append(written, "ipaddresspools/status")
		} else {
			written = append(written, "servicel2statuses", "servicel2statuses/status", "servicebgpstatuses", "servicebgpstatuses/status")
		}
		objects = append(objects,
			&corev1.ServiceAccount{ObjectMeta: system.Meta()},
			&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: role}, Rules: everywhere},
			system.Bind(role, role),
			&rbacv1.Role{ObjectMeta: system.Meta(), Rules: []rbacv1.PolicyRule{
				{APIGroups: core, Resources: []string{"configmaps", "pods", "secrets"}, Verbs: read},
				{APIGroups: own, Resources: []string{"*"}, Verbs: read},
				{APIGroups: own, Resources: written, Verbs: []string{"create", "update", "patch", "delete"}},
			}},
			system.BindRole(system.Name))
	}
	return objects
}

func privilegedNamespace(name string) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"pod-security.kubernetes.io/enforce": "privileged"}}}
}

// otherMetalLB refuses a cluster in which someone else has defined MetalLB's kinds and made a pool.
func otherMetalLB(ctx context.Context, c Cluster) error {
	data, err := c.Pods.Client.CoreV1().RESTClient().Get().AbsPath("/apis", metalLBGroup, "v1beta1/ipaddresspools").SetHeader("Accept", "application/json").DoRaw(ctx)
	if apierrors.IsNotFound(err) {
		return nil
	}
	var pools metav1.PartialObjectMetadataList
	if err == nil {
		err = json.Unmarshal(data, &pools)
	}
	for _, pool := range pools.Items {
		if pool.Namespace != kube.PoolNamespace {
			return reason.Blocked(CodeRival, "the cluster has its own MetalLB, with pool %s/%s", pool.Namespace, pool.Name).WithFix("remove it, or unset %s", controlplane.PoolOption)
		}
	}
	return err
}
