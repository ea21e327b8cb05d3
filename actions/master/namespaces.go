package master

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"leadline/lib/charm/unit"
	"leadline/lib/juju"
	"leadline/lib/kube"
)

// tidy forgives the spaces and capitals of a name that can hold neither.
func tidy(name string) string { return strings.ToLower(strings.TrimSpace(name)) }

func namespaceName(typed string) (string, error) {
	name := tidy(typed)
	if len(validation.IsDNS1123Label(name)) > 0 {
		return "", fmt.Errorf("%q is no namespace name: use up to 63 letters, digits and inner hyphens", typed)
	}
	return name, nil
}

func namespaceCreate(ctx context.Context, _ *unit.Unit, client *kube.Client, params nameParam) (juju.Results, error) {
	name, err := namespaceName(params.Name)
	if err != nil {
		return nil, err
	}
	_, err = client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	if err != nil {
		return nil, fmt.Errorf("cannot create namespace %s: %w", name, err)
	}
	return juju.Results{"msg": fmt.Sprintf("namespace %s is created", name)}, nil
}

func namespaceList(ctx context.Context, _ *unit.Unit, client *kube.Client, _ noParams) (juju.Results, error) {
	list, err := client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("cannot list the namespaces: %w", err)
	}
	var names []string
	for _, namespace := range list.Items {
		if namespace.DeletionTimestamp == nil {
			names = append(names, namespace.Name)
		}
	}
	slices.Sort(names)
	return juju.Results{"namespaces": strings.Join(names, ", ")}, nil
}

func namespaceDelete(ctx context.Context, _ *unit.Unit, client *kube.Client, params nameParam) (juju.Results, error) {
	name, err := namespaceName(params.Name)
	if err != nil {
		return nil, err
	}
	own := []string{metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic, corev1.NamespaceNodeLease, "leadline"}
	if slices.Contains(own, name) || strings.HasPrefix(name, "leadline-") {
		return nil, fmt.Errorf("cannot delete namespace %s: the cluster itself uses it", name)
	}
	if err := client.CoreV1().Namespaces().Delete(ctx, name, metav1.DeleteOptions{}); apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("there is no namespace %s", name)
	} else if err != nil {
		return nil, fmt.Errorf("cannot delete namespace %s: %w", name, err)
	}
	return juju.Results{"msg": fmt.Sprintf("namespace %s is being deleted, with all that it holds", name)}, nil
}
