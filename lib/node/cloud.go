package node

import (
	"leadline/lib/interfaces/cloudrel"
	"leadline/lib/interfaces/control"
	"leadline/lib/kube"
)

// Flows returns what any node needs of the cloud's network. The cluster is zero while it is unknown.
func (s Self) Flows(cluster control.Cluster) cloudrel.Request {
	addr, overlayPort, nodePorts := s.Addr, cluster.VXLANPort, cluster.NodePortRange()
	request := cloudrel.Request{
		Node: cloudrel.NodeAddress{Name: s.Name, Addr: addr},
		Listens: []cloudrel.Flow{
			{Purpose: cloudrel.Kubelet, Addr: addr, Ports: cloudrel.TCP(kube.KubeletPort)},
			{Purpose: cloudrel.NodePorts, Addr: addr, Ports: cloudrel.Ports{Protocol: "tcp", First: nodePorts.First, Last: nodePorts.Last}},
		},
		Calls: []cloudrel.Flow{{Purpose: cloudrel.API, Addr: addr}},
	}
	if overlayPort != 0 {
		tunnel := PodNetwork().Traffic(overlayPort).Port
		ports := cloudrel.Ports{Protocol: tunnel.Protocol, First: tunnel.Number, Last: tunnel.Number}
		request.Listens = append(request.Listens, cloudrel.Flow{Purpose: cloudrel.Overlay, Addr: s.Overlay, Ports: ports})
		request.Calls = append(request.Calls, cloudrel.Flow{Purpose: cloudrel.Overlay, Addr: s.Overlay})
	}
	if cluster.Pool {
		for _, protocol := range []string{"tcp", "udp"} {
			ports := cloudrel.Ports{Protocol: protocol, First: kube.SpeakerPort, Last: kube.SpeakerPort}
			request.Listens = append(request.Listens, cloudrel.Flow{Purpose: cloudrel.Speakers, Addr: addr, Ports: ports})
		}
		request.Calls = append(request.Calls, cloudrel.Flow{Purpose: cloudrel.Speakers, Addr: addr})
	}
	return request
}
