// Package localstorage looks after the volumes of the default StorageClass, which are folders on the nodes.
package localstorage

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"leadline/lib/kube"
)

const (
	// Namespace is the provisioner's. It creates pods, so it has one with no other account to borrow.
	Namespace = "leadline-storage"
	// Helper is the payload's image that makes and deletes a volume's folder.
	Helper = "volume"

	// nodeAnnotation is where the provisioner names a volume's node.
	nodeAnnotation = "local.path.provisioner/selected-node"
	// madeAnnotation is when the first of a replaced PersistentVolume's forerunners was created.
	madeAnnotation = kube.Prefix + "made-at"
)

// IsHelper reports whether a pod is one that makes or deletes a volume's folder, and then ends.
func IsHelper(pod corev1.Pod) bool {
	return pod.Namespace == Namespace && strings.HasPrefix(pod.Name, Helper+"-")
}

// volume is a PersistentVolume that the provisioner has made.
type volume struct{ *corev1.PersistentVolume }

func (v volume) node() string { return v.Annotations[nodeAnnotation] }

// folder returns the entry of kube.VolumeFolder that holds its data, or "" if that is elsewhere.
func (v volume) folder() string {
	var path string
	if v.Spec.Local != nil {
		path = v.Spec.Local.Path
	} else if v.Spec.HostPath != nil {
		path = v.Spec.HostPath.Path
	}
	inside, _ := strings.CutPrefix(path, kube.VolumeFolder+"/")
	folder, _, _ := strings.Cut(inside, "/")
	return folder
}

// unguarded reports whether kubelet would make an empty folder in place of its data.
func (v volume) unguarded() bool {
	source := v.Spec.HostPath
	return source != nil && (source.Type == nil || *source.Type != corev1.HostPathDirectory)
}

func (v volume) made() time.Time {
	if made, err := time.Parse(time.RFC3339, v.Annotations[madeAnnotation]); err == nil {
		return made
	}
	return v.CreationTimestamp.Time
}

func (v volume) claim() string { return v.Spec.ClaimRef.Namespace + "/" + v.Spec.ClaimRef.Name }

// successor returns the volume as it should be: guarded, and on this node. It stays a
// hostPath if it was one, since kubelet would change the owners of a local volume's files.
func (v volume) successor(node string) *corev1.PersistentVolume {
	old := v.DeepCopy()
	next := &corev1.PersistentVolume{Spec: old.Spec, ObjectMeta: metav1.ObjectMeta{
		Name: old.Name, Labels: old.Labels, Annotations: old.Annotations, Finalizers: old.Finalizers, OwnerReferences: old.OwnerReferences,
	}}
	next.Annotations[madeAnnotation] = v.made().UTC().Format(time.RFC3339)
	if v.unguarded() {
		next.Spec.HostPath.Type = new(corev1.HostPathDirectory)
	}
	if node != v.node() {
		next.Annotations[nodeAnnotation] = node
		next.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{node}}},
		}}}}
	}
	return next
}

// claimed reports whether a claim is bound to it, or is about to be.
func (v volume) claimed() bool {
	return v.Spec.ClaimRef != nil && v.Status.Phase != corev1.VolumeReleased && v.Status.Phase != corev1.VolumeFailed
}

// discarded reports whether it is on its way out, with its data.
func (v volume) discarded() bool {
	return v.DeletionTimestamp != nil || v.Spec.ClaimRef != nil && !v.claimed() && v.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete
}
