package node

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"leadline/lib/base/options"
	"leadline/lib/interfaces/control"
	"leadline/lib/juju"
	"leadline/lib/kube"
)

// TakesPods reports whether ordinary pods run on a node with these taints.
func TakesPods(taints []options.Taint) bool {
	return !slices.ContainsFunc(taints, func(t options.Taint) bool { return t.Effect != string(corev1.TaintEffectPreferNoSchedule) })
}

// Exposed returns what `juju expose` opens on a node that takes pods: the NodePorts, the ingress, and the unit's own TCP ports.
func Exposed(cluster control.Cluster, own ...uint16) []juju.PortRange {
	span := cluster.NodePortRange()
	ports := []juju.PortRange{juju.Ports(span.First, span.Last, "tcp"), juju.Ports(span.First, span.Last, "udp")}
	if cluster.Ingress {
		own = append(own, kube.HTTPPort, kube.HTTPSPort)
	}
	for _, port := range own {
		// Juju refuses ranges that overlap.
		if port < span.First || port > span.Last {
			ports = append(ports, juju.TCP(port))
		}
	}
	return ports
}
