package etcd

import (
	"context"

	"leadline/lib/agent/agentapi"
	"leadline/lib/charm/cos"
	"leadline/lib/etcd/etcdunit"
)

func (m *member) offerMetrics(ctx context.Context) error {
	return cos.Offer(ctx, m.Unit, agentapi.MetricsSource{Name: "etcd", URL: etcdunit.LocalURL(m.me.Server) + "/metrics", TLS: m.AdminTLS()})
}
