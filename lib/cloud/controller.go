package cloud

import (
	"fmt"
	"strings"

	"leadline/lib/base/reason"
)

// Cluster is what a controller manager is to serve.
type Cluster struct {
	Name string
	// Nodes are all known to the cloud, and there is at least one. The oldest master comes first.
	Nodes []NodeHost
	// BalancerNetwork, if set, is where Services get their addresses.
	BalancerNetwork string
	// RouterTemplate is what OpenNebula makes its load balancer from.
	RouterTemplate string
}

// NodeHost is a Kubernetes node with the index of its host.
type NodeHost struct {
	Name string
	Host int
}

// Controller is what a cloud's controller manager needs.
type Controller struct {
	// Files are its configuration, by name. They hold credentials.
	Files map[string]string
	// Changes give the nodes the tags that it looks for.
	Changes []Change
	// OpensNodePorts is whether it lets its own load balancers through the firewall.
	OpensNodePorts bool
	// NoBalancers is whether the cloud has none for it to make. It still initialises the nodes.
	NoBalancers bool
	// Note is something that will keep it from serving one more Service.
	Note *reason.Reason
}

// Section writes a section of a controller manager's INI file from pairs of
// name and value. It leaves out empty values.
func Section(name string, pairs ...string) string {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\t", `\t`)
	var text strings.Builder
	fmt.Fprintf(&text, "[%s]\n", name)
	for i := 1; i < len(pairs); i += 2 {
		if pairs[i] != "" {
			fmt.Fprintf(&text, "%s = \"%s\"\n", pairs[i-1], escape.Replace(pairs[i]))
		}
	}
	return text.String()
}
