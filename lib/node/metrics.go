package node

import (
	"context"
	"net/netip"

	"leadline/lib/agent/agentapi"
	"leadline/lib/charm/cos"
	"leadline/lib/kube"
)

// MetricsSources returns those of any node.
func (n *Node) MetricsSources() []agentapi.MetricsSource {
	kubelet := "https://" + netip.AddrPortFrom(n.Member.Addr, kube.KubeletPort).String() + "/metrics"
	return []agentapi.MetricsSource{{Name: "kubelet", URL: kubelet, TLS: n.tls()}, {Name: "cadvisor", URL: kubelet + "/cadvisor", TLS: n.tls()}}
}

// OfferMetrics is a worker's step that serves the cos-agent relation.
func (n *Node) OfferMetrics(ctx context.Context) error {
	return cos.Offer(ctx, n.Unit, n.MetricsSources()...)
}
