package node

import (
	"context"
	"net/netip"

	"leadline/lib/agent/agentapi"
	"leadline/lib/charm/cos"
	"leadline/lib/kube"
)

// OfferMetrics serves the cos-agent relation with the sources of any node, and any more.
func (n Node) OfferMetrics(ctx context.Context, self Self, more ...agentapi.MetricsSource) error {
	kubelet := "https://" + netip.AddrPortFrom(self.Addr, kube.KubeletPort).String() + "/metrics"
	sources := []agentapi.MetricsSource{{Name: "kubelet", URL: kubelet, TLS: n.tls()}, {Name: "cadvisor", URL: kubelet + "/cadvisor", TLS: n.tls()}}
	return cos.Offer(ctx, n.Unit, append(sources, more...)...)
}
