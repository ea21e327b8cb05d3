package master

import (
	"context"

	"leadline/lib/base/flags"
	"leadline/lib/interfaces/control"
	"leadline/lib/kube/localstorage"
)

// tendVolumes, on the leader, sees to it that a local volume mounts where its data is, and nowhere else.
// Enrolment waits for it, since a new kubelet would make an empty folder for a volume that is not guarded yet.
func (m *master) tendVolumes(ctx context.Context) error {
	if !m.leader {
		return nil
	}
	m.volumes = localstorage.Controller{Client: m.client, Nodes: map[string]*control.Volumes{m.Member.Node: m.Member.Volumes}}
	for _, other := range m.others {
		m.volumes.Nodes[other.Node] = other.Volumes
	}
	again, err := m.volumes.Tend(ctx)
	if again {
		m.Retry()
	}
	if m.volumes.Safe() {
		return flags.Usable(err)
	}
	return err
}

// findVolumes names those whose data is not where they say.
func (m *master) findVolumes(context.Context) error { return m.volumes.Astray() }
