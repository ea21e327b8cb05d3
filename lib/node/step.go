package node

import (
	"context"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"leadline/lib/base/pki"
	"leadline/lib/kube"
)

// GiveTurn is how the leading master lets one node take a step of a rotation.
func GiveTurn(ctx context.Context, client *kube.Client, name string, step int) error {
	if node, err := client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{}); err == nil && node.Annotations[kube.StepAnnotation] == strconv.Itoa(step) {
		return nil
	}
	return instruct(ctx, client, name, kube.StepAnnotation, strconv.Itoa(step))
}

// mayStep reports whether the node has its turn, or needs none: it runs nothing yet, or is locked out as it is.
func (n Node) mayStep(ctx context.Context, cluster Cluster) bool {
	if !cluster.Rolling || !n.Services.Started(Kubelet) || !n.signedBy(cluster.CA) {
		return true
	}
	report, err := n.Report(ctx)
	return err == nil && report.Node.Step == strconv.Itoa(cluster.Step)
}

// takeStep has the node's programs restart, once its files are those of the cluster's step.
func (n Node) takeStep(ctx context.Context, e *enrolled) error {
	if trusted, _ := pki.Read(n.tls().CA); trusted != e.cluster.CA || !n.signedBy(trusted.First()) {
		n.Retry() // No hook tells that the leader has signed.
		return nil
	}
	e.steps.Cluster = e.cluster.Step
	return n.TakeStep(ctx, e.cluster.Step)
}

// stepReached is for the node's Registration.
func (n Node) stepReached() *int {
	if !n.Enrolled() {
		return nil
	}
	return new(n.Reached(Kubelet, Proxy))
}
