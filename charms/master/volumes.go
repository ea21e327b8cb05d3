package master

import (
	"context"

	"leadline/lib/base/flags"
	"leadline/lib/interfaces/control"
	"leadline/lib/kube/localstorage"
)

// tendVolumes, on the leader, sees to it that a local volume mounts where its data is, and nowhere else.
// Enrolment waits for it, since a new kubelet would make an empty folder for a volume that is not guarded yet.
func (m master) tendVolumes(ctx context.Context, a api, mine flags.Optional[*control.Volumes]) (localstorage.Controller, error) {
	if !a.leader {
		return localstorage.Controller{}, nil
	}
	volumes := localstorage.Controller{Client: a.client, Nodes: map[string]*control.Volumes{a.self.Name: mine.Value}}
	for _, other := range a.others {
		volumes.Nodes[other.Node] = other.Volumes
	}
	again, err := volumes.Reconcile(ctx)
	if again {
		m.Retry()
	}
	if volumes.Safe() {
		err = flags.Usable(err)
	}
	return volumes, err
}

// findVolumes names those whose data is not where they say.
func findVolumes(_ context.Context, volumes localstorage.Controller) error {
	return volumes.Unmountable()
}
