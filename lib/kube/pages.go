package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"
)

// podsPerPage keeps each request well within Timeout, and the caller's memory the same in a cluster of any size.
const podsPerPage = 500

// NoProbes selects all pods but those with which the cluster is tried.
func NoProbes() fields.Selector {
	return fields.OneTermNotEqualSelector("metadata.namespace", ProbeNamespace)
}

// EachPod calls visit for every pod but the probes', a page at a time.
func EachPod(ctx context.Context, client kubernetes.Interface, visit func(corev1.Pod)) error {
	options := metav1.ListOptions{FieldSelector: NoProbes().String(), Limit: podsPerPage}
	for {
		page, err := client.CoreV1().Pods("").List(ctx, options)
		if err != nil {
			return err
		}
		for _, pod := range page.Items {
			visit(pod)
		}
		if options.Continue = page.Continue; page.Continue == "" {
			return nil
		}
	}
}
