package pool

import (
	"context"
	"encoding/json"
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"leadline/lib/kube"
	"leadline/lib/kube/workload"
)

// Cluster is the Source that a real cluster is.
type Cluster struct{ Client kubernetes.Interface }

// Announcers implements Source. MetalLB's own types would link its controllers into the charm.
func (c Cluster) Announcers(ctx context.Context) (map[string]string, error) {
	data, err := c.Client.CoreV1().RESTClient().Get().AbsPath("/apis/metallb.io/v1beta1/namespaces", kube.PoolNamespace, "servicel2statuses").
		SetHeader("Accept", "application/json").Timeout(kube.Timeout).DoRaw(ctx)
	var list struct {
		Items []struct {
			Status struct{ Node, ServiceName, ServiceNamespace string }
		}
	}
	if err == nil {
		err = json.Unmarshal(data, &list)
	}
	announcers := map[string]string{}
	for _, item := range list.Items {
		announcers[item.Status.ServiceNamespace+"/"+item.Status.ServiceName] = item.Status.Node
	}
	return announcers, err
}

// Nodes implements Source.
func (c Cluster) Nodes(ctx context.Context) (map[netip.Addr]string, error) {
	ctx, cancel := context.WithTimeout(ctx, kube.Timeout)
	defer cancel()
	nodes, err := c.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{ResourceVersion: kube.Recent})
	if err != nil {
		return nil, err
	}
	names := map[netip.Addr]string{}
	for _, node := range nodes.Items {
		if addr, err := netip.ParseAddr(node.Annotations[kube.AddressAnnotation]); err == nil {
			names[addr] = node.Name
		}
	}
	return names, nil
}

// Refusal implements Source.
func (c Cluster) Refusal(ctx context.Context, service *corev1.Service) string {
	said := workload.LastWarning(ctx, c.Client, service)
	if _, cause, found := strings.Cut(said, `": `); found {
		return cause
	}
	return said
}
