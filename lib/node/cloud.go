package node

import (
	"context"

	"leadline/lib/base/reason"
	"leadline/lib/interfaces/cloudrel"
	"leadline/lib/kube"
)

// ReadCloud is the step that hears from the cloud integrator, if there is one.
func (n *Node) ReadCloud(ctx context.Context) error {
	n.Cloud.Hook = n.Hook
	return n.Cloud.Read(ctx)
}

// Flows returns what any node needs of the cloud's network.
func (n *Node) Flows() cloudrel.Request {
	addr := n.Member.Addr
	member := cloudrel.Request{
		Node: cloudrel.NodeAddress{Name: n.Member.Node, Addr: addr},
		Listens: []cloudrel.Flow{
			{Purpose: cloudrel.Kubelet, Addr: addr, Ports: cloudrel.TCP(kube.KubeletPort)},
			{Purpose: cloudrel.NodePorts, Addr: addr, Ports: cloudrel.Ports{Protocol: "tcp", First: kube.FirstNodePort, Last: kube.LastNodePort}},
		},
		Calls: []cloudrel.Flow{{Purpose: cloudrel.API, Addr: addr}},
	}
	if port := n.Cluster.VXLANPort; port != 0 {
		member.Listens = append(member.Listens, cloudrel.Flow{Purpose: cloudrel.Overlay, Addr: n.Member.Overlay, Ports: cloudrel.UDP(port)})
		member.Calls = append(member.Calls, cloudrel.Flow{Purpose: cloudrel.Overlay, Addr: n.Member.Overlay})
	}
	return member
}

// ConsultCloud is a worker's unit.Charm.Refine.
func (n *Node) ConsultCloud(ctx context.Context, cause *reason.Reason) *reason.Reason {
	return n.Cloud.Consult(ctx, n.Flows(), cause)
}
