package enrol

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// read returns the records and the Nodes that Sync looks at, by name.
func (r Registry) read(ctx context.Context) (map[string]record, map[string]*corev1.Node, error) {
	var entries []corev1.ConfigMap
	var list []corev1.Node
	var reads errgroup.Group
	reads.Go(func() (err error) {
		entries, err = readSome(ctx, r.Only, r.Client.CoreV1().ConfigMaps(Namespace), func(l *corev1.ConfigMapList) []corev1.ConfigMap { return l.Items })
		return err
	})
	reads.Go(func() (err error) {
		list, err = readSome(ctx, r.Only, r.Client.CoreV1().Nodes(), func(l *corev1.NodeList) []corev1.Node { return l.Items })
		return err
	})
	err := reads.Wait()
	if err != nil {
		return nil, nil, fmt.Errorf("cannot list the enrolled nodes: %w", err)
	}
	records, nodes := map[string]record{}, map[string]*corev1.Node{}
	for i := range list {
		nodes[list[i].Name] = &list[i]
	}
	for i := range entries {
		if _, ours := entries[i].Data[recordField]; !ours {
			continue // Kubernetes puts its CA in every namespace.
		}
		if records[entries[i].Name], err = decode(&entries[i]); err != nil {
			return nil, nil, err
		}
	}
	return records, nodes, nil
}

// reader is the client of one kind of object.
type reader[Object, List any] interface {
	Get(context.Context, string, metav1.GetOptions) (*Object, error)
	List(context.Context, metav1.ListOptions) (*List, error)
}

// readSome returns those of the named objects that exist, or with no names all.
func readSome[Object, List any](ctx context.Context, names []string, from reader[Object, List], items func(*List) []Object) (objects []Object, err error) {
	if names == nil {
		list, err := from.List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		return items(list), nil
	}
	for _, name := range names {
		if object, err := from.Get(ctx, name, metav1.GetOptions{}); err == nil {
			objects = append(objects, *object)
		} else if ignoreMissing(err) != nil {
			return nil, err
		}
	}
	return objects, nil
}
