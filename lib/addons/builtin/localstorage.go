package builtin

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

	"leadline/lib/base/reason"
	"leadline/lib/kube"
	"leadline/lib/kube/localstorage"
	"leadline/lib/kube/workload"
)

// CodeStorageUnavailable is a provisioner that has no ready pod.
const CodeStorageUnavailable reason.Code = "storage-unavailable"

const helperFlag = "--helper-image="

// provisioner serves the default StorageClass: each volume is a folder on the node of its first pod.
func provisioner() workload.System {
	return workload.System{Namespace: localstorage.Namespace, Name: Storage}
}

func describeProvisioner(ctx context.Context, c Cluster, image string) ([]runtime.Object, error) {
	const folder = "/etc/local-path"
	system := provisioner()
	helperImage, err := c.image(ctx, localstorage.Helper, system, helperInUse)
	if err != nil {
		return nil, err
	}
	helper, err := json.Marshal(helperPod(helperImage))
	if err != nil {
		return nil, err
	}
	config := fmt.Sprintf(`{"nodePathMap": [{"node": "DEFAULT_PATH_FOR_NON_LISTED_NODES", "paths": [%q]}], "setupCommand": %q, "teardownCommand": %[2]q}`,
		kube.VolumeFolder, "/"+localstorage.Helper)
	container := corev1.Container{
		Image: image,
		Args: []string{
			"start", "--config=" + folder + "/config.json", "--helper-pod-file=" + folder + "/helperPod.yaml", helperFlag + helperImage,
			"--namespace=" + system.Namespace, "--configmap-name=" + system.Name, "--service-account-name=default",
		},
		VolumeMounts: []corev1.VolumeMount{{Name: "config", MountPath: folder, ReadOnly: true}},
	}
	return append(provisionerAccess(),
		&corev1.ConfigMap{ObjectMeta: system.Meta(), Data: map[string]string{"config.json": config, "helperPod.yaml": string(helper)}},
		system.OnMaster(c.Settings.Node.Taints(), container, system.ConfigVolume()),
		&storagev1.StorageClass{
			// kubelet makes no folder for a volume of type local, so one whose data is gone does not mount.
			ObjectMeta:  metav1.ObjectMeta{Name: localstorage.Class, Annotations: map[string]string{kube.DefaultClassAnnotation: "true", "defaultVolumeType": "local"}},
			Provisioner: "rancher.io/local-path", VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
		},
	), nil
}

func helperInUse(provisioner corev1.Container) string {
	for _, arg := range provisioner.Args {
		if image, found := strings.CutPrefix(arg, helperFlag); found {
			return image
		}
	}
	return ""
}

// helperPod runs as root, since a volume's files may be anyone's.
func helperPod(image string) corev1.Pod {
	return corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: localstorage.Helper}, Spec: corev1.PodSpec{
		PriorityClassName:            "system-node-critical",
		AutomountServiceAccountToken: new(false),
		Tolerations:                  []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
		Containers: []corev1.Container{{
			Name: localstorage.Helper, Image: image, ImagePullPolicy: corev1.PullIfNotPresent,
			SecurityContext: &corev1.SecurityContext{RunAsUser: new(int64(0)), AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true)},
		}},
	}}
}

func provisionerAccess() []runtime.Object {
	const role = "leadline:local-path-provisioner"
	system, core, read := provisioner(), []string{""}, []string{"get", "list", "watch"}
	write := slices.Concat(read, []string{"create", "patch", "update", "delete"})
	return []runtime.Object{
		privilegedNamespace(system.Namespace),
		&corev1.ServiceAccount{ObjectMeta: system.Meta()},
		&rbacv1.Role{ObjectMeta: system.Meta(), Rules: []rbacv1.PolicyRule{
			{APIGroups: core, Resources: []string{"pods"}, Verbs: write},
			{APIGroups: core, Resources: []string{"configmaps", "pods/log"}, Verbs: read},
		}},
		system.BindRole(system.Name),
		&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: role}, Rules: []rbacv1.PolicyRule{
			{APIGroups: core, Resources: []string{"nodes", "persistentvolumeclaims"}, Verbs: read},
			{APIGroups: core, Resources: []string{"persistentvolumes"}, Verbs: write},
			{APIGroups: core, Resources: []string{"events"}, Verbs: []string{"create", "patch"}},
			{APIGroups: []string{storagev1.GroupName}, Resources: []string{"storageclasses"}, Verbs: read},
		}},
		system.Bind(role, role),
	}
}
