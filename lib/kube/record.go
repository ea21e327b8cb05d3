package kube

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"leadline/lib/base/stored"
)

// Record is a stored value in a field of a ConfigMap in kube-system, where it shares the fate of the cluster's data.
type Record[T any] struct{ Name, Field string }

// Read returns the value. A damaged one counts as missing.
func (r Record[T]) Read(ctx context.Context, client kubernetes.Interface) (value T, found bool, err error) {
	entry, err := client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, r.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return value, false, nil
	} else if err != nil {
		return value, false, fmt.Errorf("cannot read ConfigMap %s: %w", r.Name, err)
	}
	if value, err = stored.Decode[T]("ConfigMap "+r.Name, []byte(entry.Data[r.Field])); stored.Damaged(err) {
		return value, false, nil
	}
	return value, true, err
}

// Save writes the value, unless it is there already.
func (r Record[T]) Save(ctx context.Context, client kubernetes.Interface, value T) error {
	data, err := stored.Encode(value)
	if err != nil {
		return err
	}
	entries := client.CoreV1().ConfigMaps(metav1.NamespaceSystem)
	want := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: r.Name}, Data: map[string]string{r.Field: string(data)}}
	entry, err := entries.Get(ctx, r.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		_, err = entries.Create(ctx, want, metav1.CreateOptions{})
	} else if err == nil && entry.Data[r.Field] != string(data) {
		_, err = entries.Update(ctx, want, metav1.UpdateOptions{})
	}
	if err != nil {
		return fmt.Errorf("cannot save ConfigMap %s: %w", r.Name, err)
	}
	return nil
}
