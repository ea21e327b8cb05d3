package localstorage

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
)

// CodeReplacing is a PersistentVolume that has yet to be replaced by one that is guarded, or on the right node.
const CodeReplacing reason.Code = "volume-replacing"

// The journal is a ConfigMap that holds the replacement under way, so that any leader can finish it.
const journalName, journalKey = "leadline-volume-replacement", "replacement"

// replacement puts one PersistentVolume in the place of another of the same name, which is the
// only way to change its source or its node. The claim and its running pods are not touched.
type replacement struct {
	Old  types.UID                `json:"old"`
	Next *corev1.PersistentVolume `json:"next"`
}

// Validate implements the check that stored.Decode runs.
func (r replacement) Validate() error {
	if r.Next == nil {
		return errors.New("no volume")
	}
	return nil
}

func (r replacement) run(ctx context.Context, client kubernetes.Interface) error {
	// The server looks at the name last, so "already exists" means that it would take the successor.
	_, err := client.CoreV1().PersistentVolumes().Create(ctx, r.Next, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err == nil {
		return nil // Someone has deleted the old one meanwhile.
	}
	if !apierrors.IsAlreadyExists(err) {
		return r.failed(err)
	}
	text, err := stored.Encode(r)
	if err != nil {
		return err
	}
	journal := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: journalName}, Data: map[string]string{journalKey: string(text)}}
	if journal, err = client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Create(ctx, journal, metav1.CreateOptions{}); err != nil {
		return r.failed(err)
	}
	return r.finish(ctx, client, journal)
}

// resume finishes a replacement that a killed hook has left.
func resume(ctx context.Context, client kubernetes.Interface) error {
	journal, err := client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, journalName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("cannot read whether a volume is being replaced: %w", err)
	}
	r, err := stored.Decode[replacement]("ConfigMap kube-system/"+journalName, []byte(journal.Data[journalKey]))
	if stored.Damaged(err) {
		return reason.Of(err).WithFix("mend or delete it")
	}
	if err != nil {
		return err
	}
	return r.finish(ctx, client, journal)
}

// finish can be repeated from any point.
func (r replacement) finish(ctx context.Context, client kubernetes.Interface, journal *corev1.ConfigMap) error {
	if err := r.swap(ctx, client); err != nil {
		return r.failed(err)
	}
	err := client.CoreV1().ConfigMaps(journal.Namespace).Delete(ctx, journal.Name, *metav1.NewPreconditionDeleteOptions(string(journal.UID)))
	if err != nil && !apierrors.IsNotFound(err) {
		return r.failed(err)
	}
	return nil
}

// swap deletes no data: the provisioner does that only for a volume whose claim is gone.
func (r replacement) swap(ctx context.Context, client kubernetes.Interface) error {
	volumes := client.CoreV1().PersistentVolumes()
	current, err := volumes.Get(ctx, r.Next.Name, metav1.GetOptions{})
	if err == nil && current.UID != r.Old {
		return nil
	}
	if err == nil {
		err = volumes.Delete(ctx, current.Name, *metav1.NewPreconditionDeleteOptions(string(r.Old)))
	}
	if err == nil {
		// A finalizer holds a volume for as long as it is bound. With the UID, the patch fits no other.
		_, err = volumes.Patch(ctx, current.Name, types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"uid":%q,"finalizers":null}}`, r.Old), metav1.PatchOptions{})
	}
	if err == nil || apierrors.IsNotFound(err) {
		_, err = volumes.Create(ctx, r.Next, metav1.CreateOptions{})
	}
	return err
}

func (r replacement) failed(err error) error {
	cause := reason.Waiting(CodeReplacing, "cannot replace volume %s: %v", r.Next.Name, err).WithDetail("%v", err)
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
		return cause.At(reason.LevelBlocked).WithFix("let the master delete and create PersistentVolumes")
	}
	return cause
}
