package charts

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"leadline/lib/addons"
	"leadline/lib/base/disk"
	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
)

const renderingKey = "rendering.zst"

// rendering is what came of a chart and its values.
type rendering struct {
	// Digest is that of the two, and Revision counts their changes.
	Digest   string            `json:"digest"`
	Revision int               `json:"revision"`
	Files    map[string]string `json:"files"`
}

func secretName(chart addons.Chart) string {
	return "leadline-chart-" + chart.Release + "." + chart.Namespace
}

// recall returns the zero value for a chart that is new. One whose record is damaged is rendered again, as an upgrade.
func recall(ctx context.Context, client kubernetes.Interface, chart addons.Chart) (rendering, error) {
	secret, err := client.CoreV1().Secrets(metav1.NamespaceSystem).Get(ctx, secretName(chart), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return rendering{}, nil
	} else if err != nil {
		return rendering{}, reason.Waiting(addons.CodePending, "cannot read how chart %s was rendered: %v", chart.Release, err)
	}
	data, _ := disk.Decompress(secret.Data[renderingKey]) // What is lost shows as damage.
	kept, err := stored.Decode[rendering]("Secret "+secret.Name, data)
	if stored.Damaged(err) {
		return rendering{Revision: 1}, nil
	}
	return kept, err
}

func (r rendering) secret(chart addons.Chart) (addons.Object, error) {
	data, err := stored.Encode(r)
	if err == nil {
		data, err = disk.Compress(data)
	}
	if err != nil {
		return addons.Object{}, err
	}
	if len(data) > corev1.MaxSecretSize {
		return addons.Object{}, reason.Blocked(addons.CodeInvalid, "%s renders to over 1 MiB, compressed", chart.Package.Name).WithFix("attach its CRDs as manifests")
	}
	return addons.FromTyped(&corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: secretName(chart)}, Data: map[string][]byte{renderingKey: data},
	})
}
