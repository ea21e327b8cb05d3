package node

import (
	"leadline/lib/interfaces/cloudrel"
	"leadline/lib/interfaces/control"
	"leadline/lib/kube"
)

// Flows returns what any node needs of the cloud's network. The cluster is zero while it is unknown.
func (s Self) Flows(cluster control.Cluster) cloudrel.Request {
	addr, nodePorts := s.Addr, cluster.NodePortRange()
	request := cloudrel.Request{
		Node: cloudrel.NodeAddress{Name: s.Name, Addr: addr},
		Listens: []cloudrel.Flow{
			{Purpose: cloudrel.Kubelet, Addr: addr, Ports: cloudrel.TCP(kube.KubeletPort)},
			{Purpose: cloudrel.NodePorts, Addr: addr, Ports: cloudrel.Ports{Protocol: "tcp", First: nodePorts.First, Last: nodePorts.Last}},
		},
		Calls: []cloudrel.Flow{{Purpose: cloudrel.API, Addr: addr}},
	}
	if cluster.PodRange.IsValid() {
		end := s.Overlay
		if cluster.OwnCNI {
			end = addr // A CNI goes by its Node's address.
		}
		for _, port := range podTraffic(cluster) {
			request.Listens = append(request.Listens, cloudrel.Flow{Purpose: cloudrel.Overlay, Addr: end, Ports: cloudrel.PortsOf(port)})
		}
		request.Calls = append(request.Calls, cloudrel.Flow{Purpose: cloudrel.Overlay, Addr: end})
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
