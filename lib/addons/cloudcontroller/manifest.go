// Package cloudcontroller runs a cloud's controller manager on the masters, as
// an add-on, and hands it the nodes to initialise.
package cloudcontroller

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"leadline/lib/addons"
	"leadline/lib/interfaces/cloudrel"
	"leadline/lib/kube"
	"leadline/lib/kube/renewal"
	"leadline/lib/kube/workload"
	"leadline/lib/release/payload"
)

const (
	// name is not the usual one, so that another's controller is never overwritten.
	name    = "leadline-cloud-controller"
	setName = "cloud-controller"
	// leaseName is the usual one, so that of two controllers only one could act.
	leaseName  = "cloud-controller-manager"
	healthPort = 10258
	// The master deletes Nodes, and the overlay needs no routes.
	forNodes            = "--controllers=cloud-node-controller"
	forNodesAndServices = forNodes + ",service-lb-controller"
)

// Manager is one cluster's cloud controller manager.
type Manager struct {
	cloudrel.Controller
	Configuration cloudrel.Configuration
	Cluster       string
	// Kubernetes is the cluster's release.
	Kubernetes string
	// CADropped is when the cluster last dropped an old CA, which restarts it.
	CADropped time.Time
}

// Set returns the objects to apply.
func (m Manager) Set() (addons.Set, error) {
	f, err := m.flavour()
	if err != nil {
		return addons.Set{}, err
	}
	secret := &corev1.Secret{ObjectMeta: system().Meta(), Data: map[string][]byte{}}
	for file, content := range m.Configuration.Files {
		secret.Data[file] = []byte(content)
	}
	if m.CA != "" {
		secret.Data[cloudrel.CAFile] = []byte(m.CA)
	}
	objects := append(access(m.Cloud), secret, m.daemonSet(f))
	renewal.Restart(objects, m.CADropped)
	return addons.Set{Name: setName, Typed: objects}, nil
}

func system() workload.System { return workload.System{Namespace: metav1.NamespaceSystem, Name: name} }

func (m Manager) daemonSet(f flavour) *appsv1.DaemonSet {
	pod := system().Pod(m.container(f), corev1.Volume{Name: "config", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: name}}})
	// It reads its files only when it starts.
	pod.Annotations = map[string]string{kube.Prefix + "configuration": fmt.Sprintf("%s/%d", m.Secret, m.Configuration.Revision)}
	// Only a master may hold the credentials, and no node can give itself this label.
	pod.Spec.NodeSelector = map[string]string{kube.ControlPlaneLabel: ""}
	pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	pod.Spec.HostNetwork, pod.Spec.DNSPolicy = true, corev1.DNSDefault
	pod.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(payload.ImageUser))}
	return &appsv1.DaemonSet{ObjectMeta: system().Meta(), Spec: appsv1.DaemonSetSpec{Selector: system().Selector(), Template: pod}}
}

func (m Manager) container(f flavour) corev1.Container {
	const loopback = "127.0.0.1"
	health := corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Scheme: corev1.URISchemeHTTPS, Host: loopback, Port: intstr.FromInt32(healthPort), Path: "/healthz"}}
	return corev1.Container{
		Name:    "manager",
		Image:   f.image,
		Env:     slices.Concat(f.env, m.wayToTheAPI()),
		Command: f.command,
		Args: []string{
			"--cloud-provider=" + f.provider,
			"--cloud-config=" + path.Join(cloudrel.ConfigFolder, cloudrel.ConfigFile),
			"--cluster-name=" + m.Cluster,
			m.controllers(),
			"--configure-cloud-routes=false",
			"--leader-elect-resource-name=" + leaseName,
			// Either would need rights beyond its own work.
			"--use-service-account-credentials=false",
			"--authentication-skip-lookup=true",
			"--bind-address=" + loopback,
			"--secure-port=" + strconv.Itoa(healthPort),
		},
		VolumeMounts: []corev1.VolumeMount{{Name: "config", MountPath: cloudrel.ConfigFolder, ReadOnly: true}},
		Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("50m"), corev1.ResourceMemory: resource.MustParse("64Mi")},
		},
		ReadinessProbe: &corev1.Probe{ProbeHandler: health, PeriodSeconds: 5, TimeoutSeconds: 5},
		LivenessProbe:  &corev1.Probe{ProbeHandler: health, InitialDelaySeconds: 120, TimeoutSeconds: 15},
	}
}

func (m Manager) controllers() string {
	if m.NoBalancers {
		return forNodes
	}
	return forNodesAndServices
}

// wayToTheAPI is the environment in which it reaches the cloud as the integrator does.
func (m Manager) wayToTheAPI() (env []corev1.EnvVar) {
	if m.CA != "" {
		// Go then trusts the certificates there, and still the image's bundle.
		env = append(env, corev1.EnvVar{Name: "SSL_CERT_DIR", Value: cloudrel.ConfigFolder})
	}
	if _, proxied := m.Configuration.Files["HTTP_PROXY"]; !proxied {
		return env
	}
	secret := func(variable, file string) corev1.EnvVar {
		key := &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: name}, Key: file}
		return corev1.EnvVar{Name: variable, ValueFrom: &corev1.EnvVarSource{SecretKeyRef: key}}
	}
	return append(env,
		secret("HTTP_PROXY", "HTTP_PROXY"), secret("HTTPS_PROXY", "HTTPS_PROXY"), secret("MODEL_NO_PROXY", "NO_PROXY"),
		// kubelet fills these in.
		corev1.EnvVar{Name: "NO_PROXY", Value: "$(KUBERNETES_SERVICE_HOST),$(MODEL_NO_PROXY)"})
}
