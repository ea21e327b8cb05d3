package localstorage

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Class is the name of the built-in StorageClass.
const Class = "local-path"

// Awaits returns the node on which a claim waits for its volume, and whether the class can give it one.
func Awaits(claim *corev1.PersistentVolumeClaim) (node string, servable bool) {
	spec := claim.Spec
	node = claim.Annotations["volume.kubernetes.io/selected-node"]
	shared := slices.ContainsFunc(spec.AccessModes, func(mode corev1.PersistentVolumeAccessMode) bool {
		return mode != corev1.ReadWriteOnce && mode != corev1.ReadWriteOncePod
	})
	plain := spec.Selector == nil && spec.DataSource == nil && spec.DataSourceRef == nil && (spec.VolumeMode == nil || *spec.VolumeMode == corev1.PersistentVolumeFilesystem)
	ours := spec.StorageClassName != nil && *spec.StorageClassName == Class
	return node, node != "" && ours && plain && !shared && claim.Status.Phase == corev1.ClaimPending && claim.DeletionTimestamp == nil
}
