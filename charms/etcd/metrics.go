package main

import (
	"context"

	"leadline/lib/cos"
	"leadline/lib/duty"
	"leadline/lib/etcdnode"
)

func (m *member) offerMetrics(ctx context.Context) error {
	return cos.Offer(ctx, m.Unit, duty.MetricsSource{Name: "etcd", URL: etcdnode.LocalURL(m.me.Seat) + "/metrics", TLS: m.AdminTLS()})
}
