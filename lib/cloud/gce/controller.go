package gce

import (
	"context"
	"encoding/json"
	"slices"

	"leadline/lib/base/reason"
	"leadline/lib/cloud"
	"leadline/lib/interfaces/cloudrel"
)

// nodeTag is for nodes that Juju did not start, and so did not tag.
func (p *provider) nodeTag() string { return p.owner.Name() + "-node" }

func (s *site) Controller(_ context.Context, cluster cloud.Cluster) (cloud.Controller, error) {
	controller := cloud.Controller{OpensNodePorts: true}
	// The controller aims the rules for its load balancers at this tag.
	tag := "juju-" + s.owner.ModelUUID
	if slices.ContainsFunc(cluster.Nodes, func(node cloud.NodeHost) bool { return !slices.Contains(tagsOf(s.members[node.Host].instance), tag) }) {
		tag = s.nodeTag()
	}
	for _, node := range cluster.Nodes {
		instance := s.members[node.Host].instance
		if cloud.ShortName(node.Name) != instance.Name {
			return controller, reason.Blocked(cloud.CodeNotPrepared, "GCE's load balancers need node %s to be named %s", node.Name, instance.Name).
				WithFix("set controller-manager=false")
		}
		if !slices.Contains(tagsOf(instance), tag) {
			controller.Changes = append(controller.Changes, s.setTag(instance, tag, true))
		}
	}
	account, err := json.Marshal(s.key)
	first, endpoint := s.members[cluster.Nodes[0].Host], s.BasePath
	if endpoint == basePath("") {
		endpoint = ""
	}
	controller.Files = map[string]string{
		cloudrel.KeyFile: string(account),
		cloudrel.ConfigFile: cloud.Section("global",
			"project-id", s.key.Project, "network-project-id", projectOf(first.Network),
			"network-name", nameOf(first.Network), "subnetwork-name", nameOf(first.Subnetwork),
			"local-zone", nameOf(first.instance.Zone), "multizone", "true", "node-tags", tag, "api-endpoint", endpoint,
			// "nil" has it use the key, and not the instance's own account.
			"token-url", "nil"),
	}
	return controller, err
}
