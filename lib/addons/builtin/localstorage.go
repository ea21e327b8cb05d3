// Package localstorage is the default StorageClass as an add-on: each volume is
// a folder on the node of its first pod, made by local-path-provisioner.
package localstorage

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"

	"leadline/lib/base/reason"
	"leadline/lib/kube"
	"leadline/lib/kube/workload"
)

const (
	// Name is that of the add-on, of its image in the payload, and of its objects.
	Name = "local-path-provisioner"
	// Helper is the payload's image that makes and deletes a volume's folder.
	Helper = "volume"
	// CodeUnavailable is a provisioner that has no ready pod.
	CodeUnavailable reason.Code = "storage-unavailable"

	class      = "local-path"
	helperFlag = "--helper-image="
)

// System returns where it runs. It creates pods, so it has a namespace with no other account to borrow.
func System() workload.System { return workload.System{Namespace: "leadline-storage", Name: Name} }

// Provisioner is how a cluster's provisioner is set up.
type Provisioner struct {
	Image, HelperImage string
	// Taints are the keys of the masters' taints.
	Taints []string
}

// Objects returns those to apply.
func (p Provisioner) Objects() ([]runtime.Object, error) {
	const folder = "/etc/local-path"
	system := System()
	helper, err := json.Marshal(p.helperPod())
	if err != nil {
		return nil, err
	}
	config := fmt.Sprintf(`{"nodePathMap": [{"node": "DEFAULT_PATH_FOR_NON_LISTED_NODES", "paths": [%q]}], "setupCommand": %q, "teardownCommand": %[2]q}`,
		kube.VolumeFolder, "/"+Helper)
	container := corev1.Container{
		Image: p.Image,
		Args: []string{
			"start", "--config=" + folder + "/config.json", "--helper-pod-file=" + folder + "/helperPod.yaml", helperFlag + p.HelperImage,
			"--namespace=" + system.Namespace, "--configmap-name=" + Name, "--service-account-name=default",
		},
		VolumeMounts: []corev1.VolumeMount{{Name: "config", MountPath: folder, ReadOnly: true}},
	}
	return append(access(),
		&corev1.ConfigMap{ObjectMeta: system.Meta(), Data: map[string]string{"config.json": config, "helperPod.yaml": string(helper)}},
		system.OnMaster(p.Taints, container, corev1.Volume{Name: "config", VolumeSource: corev1.VolumeSource{
			ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: Name}},
		}}),
		&storagev1.StorageClass{
			// kubelet makes no folder for a volume of type local, so one whose data is gone does not mount.
			ObjectMeta:  metav1.ObjectMeta{Name: class, Annotations: map[string]string{kube.DefaultClassAnnotation: "true", "defaultVolumeType": "local"}},
			Provisioner: "rancher.io/local-path", VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
		},
	), nil
}

// HelperInUse returns the HelperImage that was last applied, or "".
func HelperInUse(ctx context.Context, client kubernetes.Interface) (string, error) {
	container, err := System().Container(ctx, client)
	for _, arg := range container.Args {
		if image, found := strings.CutPrefix(arg, helperFlag); found {
			return image, nil
		}
	}
	return "", err
}

// IsHelper reports whether a pod is one that makes or deletes a volume's folder, and then ends.
func IsHelper(pod corev1.Pod) bool {
	return pod.Namespace == System().Namespace && strings.HasPrefix(pod.Name, Helper+"-")
}

// helperPod runs as root, since a volume's files may be anyone's.
func (p Provisioner) helperPod() corev1.Pod {
	return corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: Helper}, Spec: corev1.PodSpec{
		PriorityClassName:            "system-node-critical",
		AutomountServiceAccountToken: new(false),
		Tolerations:                  []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
		Containers: []corev1.Container{{
			Name: Helper, Image: p.HelperImage, ImagePullPolicy: corev1.PullIfNotPresent,
			SecurityContext: &corev1.SecurityContext{RunAsUser: new(int64(0)), AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true)},
		}},
	}}
}

func access() []runtime.Object {
	const role = "leadline:" + Name
	system, core, read := System(), []string{""}, []string{"get", "list", "watch"}
	write := slices.Concat(read, []string{"create", "patch", "update", "delete"})
	return []runtime.Object{
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: system.Namespace, Labels: map[string]string{"pod-security.kubernetes.io/enforce": "privileged"}}},
		&corev1.ServiceAccount{ObjectMeta: system.Meta()},
		&rbacv1.Role{ObjectMeta: system.Meta(), Rules: []rbacv1.PolicyRule{
			{APIGroups: core, Resources: []string{"pods"}, Verbs: write},
			{APIGroups: core, Resources: []string{"configmaps", "pods/log"}, Verbs: read},
		}},
		&rbacv1.RoleBinding{ObjectMeta: system.Meta(), Subjects: system.Account(), RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: Name}},
		&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: role}, Rules: []rbacv1.PolicyRule{
			{APIGroups: core, Resources: []string{"nodes", "persistentvolumeclaims"}, Verbs: read},
			{APIGroups: core, Resources: []string{"persistentvolumes"}, Verbs: write},
			{APIGroups: core, Resources: []string{"events"}, Verbs: []string{"create", "patch"}},
			{APIGroups: []string{storagev1.GroupName}, Resources: []string{"storageclasses"}, Verbs: read},
		}},
		system.Bind(role, role),
	}
}
