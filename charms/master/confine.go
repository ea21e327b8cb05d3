package master

import (
	"context"

	"leadline/lib/addons"
	"leadline/lib/juju"
	"leadline/lib/kube/confine"
	"leadline/lib/node/enrol"
)

// refreshedKey, in the peers' application data, lists the applications whose nodes have all read the
// directory of pods. None of those gets the right to list all pods back by saying that its charm is older.
const refreshedKey juju.Key[[]string] = "refreshed"

// confine, on the leader, keeps users off the machines, and nodes from each other's pods.
func (m master) confine(ctx context.Context, a api) error {
	if !a.leader {
		return nil
	}
	masters := confine.Masters{Nodes: []string{a.self.Name}, Taints: a.self.Settings.Taints(), CA: a.plane.Keys.CA.Bundle()}
	for _, other := range a.others {
		if other.Master {
			masters.Nodes = append(masters.Nodes, other.Node)
		}
	}
	if err := a.sets.Apply(ctx, addons.Set{Name: "confinement", Typed: confine.Objects(masters)}); err != nil {
		return err
	}
	unrefreshed, err := a.unrefreshedNodes(ctx)
	if err != nil {
		return err
	}
	if !a.NetworkPolicy {
		unrefreshed = nil
	}
	return a.sets.Apply(ctx, addons.Set{Name: "pod-readers", Typed: enrol.PodReaders(unrefreshed)})
}

// unrefreshedNodes returns those that cannot enforce NetworkPolicy without listing all pods.
func (m members) unrefreshedNodes(ctx context.Context) (nodes []string, err error) {
	var refreshed []string
	if m.peers.ID != "" {
		if refreshed, _, err = refreshedKey.Recall(ctx, m.peers.Ours()); err != nil {
			return nil, err
		}
	}
	nodes, refreshed = enrol.Unrefreshed(m.others, refreshed)
	if m.peers.ID != "" && len(refreshed) > 0 {
		err = refreshedKey.Write(ctx, m.peers.Ours(), refreshed)
	}
	return nodes, err
}
