package clustercheck

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"leadline/lib/base/reason"
	"leadline/lib/kube"
	"leadline/lib/kube/localstorage"
	"leadline/lib/kube/probes"
	"leadline/lib/kube/workload"
	"leadline/lib/machine/diagnose"
)

// TrimClaim keeps only the name of one that waits no more. The API cannot select claims by their phase.
func TrimClaim(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolumeClaim {
	if claim.Status.Phase == corev1.ClaimPending {
		return kube.WithoutManagers(claim)
	}
	return &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: claim.Namespace, Name: claim.Name}}
}

// claimsBind looks at those that the built-in class can serve, on nodes that work.
func (c *Checker) claimsBind(ctx context.Context) *failure {
	var waiting []types.UID
	var oldest *corev1.PersistentVolumeClaim
	for _, claim := range c.Claims() {
		if node, servable := localstorage.Awaits(claim); servable && c.works(node) {
			waiting = append(waiting, claim.UID)
			if oldest == nil || claim.CreationTimestamp.Before(&oldest.CreationTimestamp) {
				oldest = claim
			}
		}
	}
	if c.claims.see(waiting); oldest == nil || c.claims.still(oldest.UID) < roundEvery {
		return nil
	}
	cause := reason.Waiting(diagnose.CodeClaimPending, "claim %s/%s gets no volume", oldest.Namespace, oldest.Name)
	if said := workload.LastWarning(ctx, c.Client, oldest); said != "" {
		cause = reason.Blocked(cause.Code, "%s: %s", cause.Summary, workload.Gist(said)).WithDetail("%s", said)
	} else if c.claims.still(oldest.UID) > stuckAfter {
		cause = cause.At(reason.LevelBlocked)
	}
	return &failure{cause: cause}
}

func (c *Checker) works(name string) bool {
	return slices.ContainsFunc(c.Nodes(), func(node *corev1.Node) bool {
		return node.Name == name && kube.Ready(node) && kube.Condition(node, probes.Condition).Status != corev1.ConditionFalse
	})
}

// claimsHaveClass gives only a note, since an operator may want no default, and make volumes by hand.
func (c *Checker) claimsHaveClass(ctx context.Context) *failure {
	if !slices.ContainsFunc(c.Claims(), func(claim *corev1.PersistentVolumeClaim) bool {
		return claim.Status.Phase == corev1.ClaimPending && claim.Spec.StorageClassName == nil
	}) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, kube.Timeout)
	defer cancel()
	classes, err := c.Client.StorageV1().StorageClasses().List(ctx, metav1.ListOptions{ResourceVersion: kube.Recent})
	if err != nil || !slices.ContainsFunc(classes.Items, func(class storagev1.StorageClass) bool { return class.Name == localstorage.Class }) ||
		slices.ContainsFunc(classes.Items, func(class storagev1.StorageClass) bool {
			return class.Annotations[kube.DefaultClassAnnotation] == "true"
		}) {
		return nil
	}
	return &failure{cause: reason.Note(diagnose.CodeClaimPending, "claims wait, and no StorageClass is the default").WithFix("make %s the default again", localstorage.Class)}
}
