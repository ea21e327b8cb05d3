package builtin

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"strconv"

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

// CodeMetricsUnavailable is a metrics-server that has no ready pod.
const CodeMetricsUnavailable reason.Code = "metrics-unavailable"

// metricsServer serves `kubectl top` and autoscalers.
func metricsServer() workload.System {
	return workload.System{Namespace: metav1.NamespaceSystem, Name: Metrics}
}

func describeMetricsServer(_ context.Context, c Cluster, image string) ([]runtime.Object, error) {
	const folder, port = "/etc/metrics-server", 4443
	system := metricsServer()
	// The API server verifies the certificate under the Service's name.
	identity := pki.Identity{Name: system.Name, Hosts: []string{system.Name + "." + system.Namespace + ".svc"}, Epoch: strconv.Itoa(c.Shared.Epoch)}
	certFile, keyFile := c.Unit.Paths.Cert(system.Name), c.Unit.Paths.Key(system.Name)
	issueErr := c.Keys.CA.Ensure(certFile, keyFile, identity, c.Unit.Now())
	cert, certErr := pki.Read(certFile)
	key, keyErr := pki.Read(keyFile)
	if err := cmp.Or(issueErr, certErr, keyErr); err != nil {
		return nil, err
	}
	get := func(path string) corev1.ProbeHandler {
		return corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Scheme: corev1.URISchemeHTTPS, Path: path, Port: intstr.FromInt32(port)}}
	}
	container := corev1.Container{
		Image: image,
		Args: []string{
			fmt.Sprint("--secure-port=", port), "--tls-cert-file=" + folder + "/tls.crt", "--tls-private-key-file=" + folder + "/tls.key",
			"--kubelet-preferred-address-types=InternalIP", "--metric-resolution=15s",
		},
		VolumeMounts:   []corev1.VolumeMount{{Name: "tls", MountPath: folder, ReadOnly: true}},
		ReadinessProbe: &corev1.Probe{ProbeHandler: get("/readyz"), PeriodSeconds: 5, TimeoutSeconds: 5},
		LivenessProbe:  &corev1.Probe{ProbeHandler: get("/livez"), InitialDelaySeconds: 60, TimeoutSeconds: 5},
	}
	return append(metricsAccess(),
		&corev1.Secret{ObjectMeta: system.Meta(), Type: corev1.SecretTypeTLS, Data: map[string][]byte{"tls.crt": []byte(cert), "tls.key": []byte(key)}},
		&corev1.Service{ObjectMeta: system.Meta(), Spec: corev1.ServiceSpec{
			Selector: system.Labels(), Ports: []corev1.ServicePort{{Name: "https", Port: 443, TargetPort: intstr.FromInt32(port)}},
		}},
		system.OnMaster(c.Settings.Node.Taints(), container, corev1.Volume{Name: "tls", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: system.Name}}}),
		metricsAPI(c.Keys.CA.Bundle()),
	), nil
}

// metricsAPI is untyped, since its type would link the aggregator into the charm.
func metricsAPI(ca pki.PEM) runtime.Object {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "apiregistration.k8s.io/v1",
		"kind":       "APIService",
		"metadata":   map[string]any{"name": "v1beta1.metrics.k8s.io"},
		"spec": map[string]any{
			"group": "metrics.k8s.io", "version": "v1beta1", "groupPriorityMinimum": int64(100), "versionPriority": int64(100),
			"service":  map[string]any{"namespace": metricsServer().Namespace, "name": metricsServer().Name},
			"caBundle": base64.StdEncoding.EncodeToString([]byte(ca)),
		},
	}}
}

func metricsAccess() []runtime.Object {
	const role = "leadline:metrics-server"
	system, read := metricsServer(), []string{"get", "list", "watch"}
	return []runtime.Object{
		&corev1.ServiceAccount{ObjectMeta: system.Meta()},
		&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: role}, Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{""}, Resources: []string{"nodes/metrics"}, Verbs: []string{"get"}},
			{APIGroups: []string{""}, Resources: []string{"nodes", "pods"}, Verbs: read},
		}},
		system.Bind(role, role),
		system.Bind(role+":delegate", "system:auth-delegator"),
		system.BindRole("extension-apiserver-authentication-reader"),
		// Whoever may view a namespace may see its metrics.
		&rbacv1.ClusterRole{
			ObjectMeta: metav1.ObjectMeta{Name: role + ":read", Labels: map[string]string{"rbac.authorization.k8s.io/aggregate-to-view": "true"}},
			Rules:      []rbacv1.PolicyRule{{APIGroups: []string{"metrics.k8s.io"}, Resources: []string{"nodes", "pods"}, Verbs: read}},
		},
	}
}
