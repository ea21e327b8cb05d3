package etcd

import (
	"context"

	"leadline/lib/base/reason"
	"leadline/lib/interfaces/cloudrel"
)

func (m *member) consultCloud(ctx context.Context, cause *reason.Reason) *reason.Reason {
	return m.cloud.Consult(ctx, cloudrel.Request{
		Listens: []cloudrel.Flow{
			{Purpose: cloudrel.EtcdClients, Addr: m.front.Addr, Ports: cloudrel.TCP(m.seat.Port)},
			{Purpose: cloudrel.EtcdClients, Addr: m.seat.Addr, Ports: cloudrel.TCP(m.seat.Port)},
			{Purpose: cloudrel.EtcdPeers, Addr: m.seat.Addr, Ports: cloudrel.TCP(m.seat.PeerPort)},
		},
		// A member that joins or leaves asks the others on their client port.
		Calls: []cloudrel.Flow{{Purpose: cloudrel.EtcdPeers, Addr: m.seat.Addr}, {Purpose: cloudrel.EtcdClients, Addr: m.seat.Addr}},
	}, cause)
}
