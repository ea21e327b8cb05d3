// Package metricsserver is metrics-server as an add-on, for `kubectl top` and autoscalers.
package metricsserver

import (
	"encoding/base64"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"leadline/lib/base/pki"
	"leadline/lib/base/reason"
	"leadline/lib/kube/workload"
)

const (
	// Name is that of the add-on, of its image in the payload, and of its objects.
	Name = "metrics-server"
	// Host is the name under which the API server verifies its certificate.
	Host = Name + "." + metav1.NamespaceSystem + ".svc"
	// CodeUnavailable is a metrics-server that has no ready pod.
	CodeUnavailable reason.Code = "metrics-unavailable"

	port = 4443
)

// System returns where it runs.
func System() workload.System { return workload.System{Namespace: metav1.NamespaceSystem, Name: Name} }

// Server is how a cluster's metrics-server is set up.
type Server struct {
	Image string
	// Taints are the keys of the masters' taints.
	Taints []string
	// CA has signed Cert, and the kubelets' certificates too.
	CA, Cert, Key pki.PEM
}

// Objects returns those to apply.
func (s Server) Objects() []runtime.Object {
	const folder = "/etc/metrics-server"
	system := System()
	get := func(path string) corev1.ProbeHandler {
		return corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Scheme: corev1.URISchemeHTTPS, Path: path, Port: intstr.FromInt32(port)}}
	}
	container := corev1.Container{
		Image: s.Image,
		Args: []string{
			fmt.Sprint("--secure-port=", port), "--tls-cert-file=" + folder + "/tls.crt", "--tls-private-key-file=" + folder + "/tls.key",
			"--kubelet-preferred-address-types=InternalIP", "--metric-resolution=15s",
		},
		VolumeMounts:   []corev1.VolumeMount{{Name: "tls", MountPath: folder, ReadOnly: true}},
		ReadinessProbe: &corev1.Probe{ProbeHandler: get("/readyz"), PeriodSeconds: 5, TimeoutSeconds: 5},
		LivenessProbe:  &corev1.Probe{ProbeHandler: get("/livez"), InitialDelaySeconds: 60, TimeoutSeconds: 5},
	}
	return append(access(),
		&corev1.Secret{ObjectMeta: system.Meta(), Type: corev1.SecretTypeTLS, Data: map[string][]byte{"tls.crt": []byte(s.Cert), "tls.key": []byte(s.Key)}},
		&corev1.Service{ObjectMeta: system.Meta(), Spec: corev1.ServiceSpec{
			Selector: system.Labels(), Ports: []corev1.ServicePort{{Name: "https", Port: 443, TargetPort: intstr.FromInt32(port)}},
		}},
		system.OnMaster(s.Taints, container, corev1.Volume{Name: "tls", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: Name}}}),
		s.apiService(),
	)
}

// apiService is untyped, since its type would link the aggregator into the charm.
func (s Server) apiService() runtime.Object {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "apiregistration.k8s.io/v1",
		"kind":       "APIService",
		"metadata":   map[string]any{"name": "v1beta1.metrics.k8s.io"},
		"spec": map[string]any{
			"group": "metrics.k8s.io", "version": "v1beta1", "groupPriorityMinimum": int64(100), "versionPriority": int64(100),
			"service":  map[string]any{"namespace": metav1.NamespaceSystem, "name": Name},
			"caBundle": base64.StdEncoding.EncodeToString([]byte(s.CA)),
		},
	}}
}

func access() []runtime.Object {
	const role, aggregate = "leadline:" + Name, "rbac.authorization.k8s.io/aggregate-to-"
	system, read := System(), []string{"get", "list", "watch"}
	return []runtime.Object{
		&corev1.ServiceAccount{ObjectMeta: system.Meta()},
		&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: role}, Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{""}, Resources: []string{"nodes/metrics"}, Verbs: []string{"get"}},
			{APIGroups: []string{""}, Resources: []string{"nodes", "pods"}, Verbs: read},
		}},
		system.Bind(role, role),
		system.Bind(role+":delegate", "system:auth-delegator"),
		&rbacv1.RoleBinding{
			ObjectMeta: system.Meta(), Subjects: system.Account(),
			RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: "extension-apiserver-authentication-reader"},
		},
		// Whoever may view a namespace may see its metrics.
		&rbacv1.ClusterRole{
			ObjectMeta: metav1.ObjectMeta{Name: role + ":read", Labels: map[string]string{aggregate + "view": "true"}},
			Rules:      []rbacv1.PolicyRule{{APIGroups: []string{"metrics.k8s.io"}, Resources: []string{"nodes", "pods"}, Verbs: read}},
		},
	}
}
