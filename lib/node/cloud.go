package node

import (
	"leadline/lib/interfaces/cloudrel"
	"leadline/lib/kube"
)

// Flows returns what any node needs of the cloud's network. A port of 0 is unknown.
func (s Self) Flows(overlayPort uint16) cloudrel.Request {
	addr := s.Addr
	request := cloudrel.Request{
		Node: cloudrel.NodeAddress{Name: s.Name, Addr: addr},
		Listens: []cloudrel.Flow{
			{Purpose: cloudrel.Kubelet, Addr: addr, Ports: cloudrel.TCP(kube.KubeletPort)},
			{Purpose: cloudrel.NodePorts, Addr: addr, Ports: cloudrel.Ports{Protocol: "tcp", First: kube.FirstNodePort, Last: kube.LastNodePort}},
		},
		Calls: []cloudrel.Flow{{Purpose: cloudrel.API, Addr: addr}},
	}
	if overlayPort != 0 {
		tunnel := PodNetwork().Traffic(overlayPort).Port
		ports := cloudrel.Ports{Protocol: tunnel.Protocol, First: tunnel.Number, Last: tunnel.Number}
		request.Listens = append(request.Listens, cloudrel.Flow{Purpose: cloudrel.Overlay, Addr: s.Overlay, Ports: ports})
		request.Calls = append(request.Calls, cloudrel.Flow{Purpose: cloudrel.Overlay, Addr: s.Overlay})
	}
	return request
}
