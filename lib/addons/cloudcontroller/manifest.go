// Package cloudcontroller runs a cloud's controller manager on the masters, as
// an add-on, and hands it the nodes to initialise.
package cloudcontroller

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/version"

	"leadline/lib/addons"
	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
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

// flavour is how one cloud's controller manager differs from the others.
type flavour struct {
	provider string
	image    string
	// command is for an image with no entry point.
	command []string
	// keyVariable tells it of cloudrel.KeyFile.
	keyVariable string
}

func (m Manager) flavour() (flavour, error) {
	release, err := version.ParseGeneric(m.Kubernetes)
	if err != nil {
		return flavour{}, fmt.Errorf("cannot choose the cloud controller's image: %w", err)
	}
	usual := func(format string) string {
		return cmp.Or(m.Image, "registry.k8s.io/"+fmt.Sprintf(format, release.Minor()))
	}
	switch m.Cloud {
	case "gce":
		return flavour{provider: "gce", image: usual("cloud-provider-gcp/cloud-controller-manager:v%d.0.0"), keyVariable: "GOOGLE_APPLICATION_CREDENTIALS"}, nil
	case "ec2":
		return flavour{provider: "aws", image: usual("provider-aws/cloud-controller-manager:v1.%d.0"), keyVariable: "AWS_SHARED_CREDENTIALS_FILE"}, nil
	case "openstack":
		return flavour{
			provider: "openstack", image: usual("provider-os/openstack-cloud-controller-manager:v1.%d.0"), command: []string{"/bin/openstack-cloud-controller-manager"},
		}, nil
	case "opennebula":
		return flavour{provider: "opennebula", image: cmp.Or(m.Image, "ghcr.io/opennebula/cloud-provider-opennebula:v0.1.2")}, nil
	}
	return flavour{}, reason.Blocked(stored.CodeFormatTooNew, "this charm has no controller manager for cloud %q", m.Cloud).WithFix("juju refresh to a newer charm")
}

// Set returns the objects to apply.
func (m Manager) Set() (addons.Set, error) {
	f, err := m.flavour()
	if err != nil {
		return addons.Set{}, err
	}
	files := map[string]string{cloudrel.CAFile: m.CA}
	maps.Copy(files, m.Configuration.Files)
	secret := &corev1.Secret{ObjectMeta: system().Meta(), Data: map[string][]byte{}}
	for file, content := range files {
		if content != "" {
			secret.Data[file] = []byte(content)
		}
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
	container := corev1.Container{
		Name:    "manager",
		Image:   f.image,
		Command: f.command,
		Args: []string{
			"--cloud-provider=" + f.provider,
			"--cloud-config=" + path.Join(cloudrel.ConfigFolder, cloudrel.ConfigFile),
			"--cluster-name=" + m.Cluster,
			// The master deletes Nodes, and the overlay needs no routes.
			"--controllers=cloud-node-controller,service-lb-controller",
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
	if f.keyVariable != "" {
		container.Env = []corev1.EnvVar{{Name: f.keyVariable, Value: path.Join(cloudrel.ConfigFolder, cloudrel.KeyFile)}}
	}
	if m.CA != "" {
		// Go then trusts the certificates there, and still the image's bundle.
		container.Env = append(container.Env, corev1.EnvVar{Name: "SSL_CERT_DIR", Value: cloudrel.ConfigFolder})
	}
	return container
}
