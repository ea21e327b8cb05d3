package upgrade

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"leadline/lib/charm/unit"
	"leadline/lib/juju"
	"leadline/lib/release/catalog"
)

const (
	// releasesKey is in each unit's data: a worker's for its masters, any other's among its peers.
	releasesKey juju.Key[Releases] = "upgrade"
	// serverKey is all that workers learn of a master, since each change wakes them all.
	serverKey juju.Key[catalog.Version] = "api-version"

	// maxKubeletLag is how many minor releases Kubernetes lets a kubelet be behind an API server.
	maxKubeletLag = 3
)

// Releases is a unit's account of its releases.
type Releases struct {
	// Running is empty until the unit's program starts, and changes only when an upgrade has passed.
	Running catalog.Version `json:"running,omitempty"`
	// Next is what it could go to, or is going to.
	Next catalog.Version `json:"next,omitempty"`
	// Fetching is set while Next is being downloaded.
	Fetching bool `json:"fetching,omitempty"`
	// Well is whether all its vital flags are up.
	Well bool `json:"well,omitempty"`
	Busy bool `json:"busy,omitempty"`
	// Roll is that of its last attempt.
	Roll RollID `json:"roll,omitempty"`
	// Failure is why it could not go to Next.
	Failure string `json:"failure,omitempty"`
	// Obstacle is why Next would not start there.
	Obstacle string `json:"obstacle,omitempty"`
}

// UnitState is a unit with its Releases.
type UnitState struct {
	Releases
	Unit   juju.UnitName
	Worker bool
}

// Fleet is the units that one unit knows of, itself included: servers (masters,
// or etcd's members) first, then workers, each oldest first.
type Fleet []UnitState

func (u *Upgrader) fleet(ctx context.Context, relations unit.Relations, mine Releases) (Fleet, error) {
	peers, peersErr := releasesKey.ReadAll(ctx, relations.Peers...)
	workers, workersErr := releasesKey.ReadAll(ctx, relations.Workers...)
	masters, mastersErr := serverKey.ReadAll(ctx, relations.Masters...)
	fleet := Fleet{u.me(mine)}
	for i, from := range slices.Concat(peers, workers) {
		fleet = append(fleet, UnitState{Releases: from.Value, Unit: from.Unit, Worker: i >= len(peers)})
	}
	for _, from := range masters {
		fleet = append(fleet, UnitState{Releases: Releases{Running: from.Value, Well: true}, Unit: from.Unit})
	}
	slices.SortFunc(fleet, func(a, b UnitState) int { return a.Unit.Compare(b.Unit) })
	return append(fleet.where(isServer), fleet.where(isWorker)...), errors.Join(peersErr, workersErr, mastersErr)
}

func (u *Upgrader) me(releases Releases) UnitState {
	return UnitState{Releases: releases, Unit: u.Unit.Unit, Worker: u.Endpoints.Masters != ""}
}

func (u *Upgrader) publish(ctx context.Context, relations unit.Relations, mine Releases) (err error) {
	for _, relation := range slices.Concat(relations.Peers, relations.Masters) {
		err = errors.Join(err, releasesKey.Write(ctx, relation.Mine(), mine))
	}
	for _, relation := range relations.Workers {
		if mine.Running != "" {
			err = errors.Join(err, serverKey.Write(ctx, relation.Mine(), mine.Running))
		}
	}
	return err
}

func isWorker(m UnitState) bool { return m.Worker }
func isServer(m UnitState) bool { return !m.Worker }

func (f Fleet) where(match func(UnitState) bool) Fleet {
	return slices.DeleteFunc(slices.Clone(f), func(m UnitState) bool { return !match(m) })
}

func (f Fleet) find(match func(UnitState) bool) (UnitState, bool) {
	if i := slices.IndexFunc(f, match); i >= 0 {
		return f[i], true
	}
	return UnitState{}, false
}

// besides returns the other units whose program has started.
func (f Fleet) besides(m UnitState) Fleet {
	return f.where(func(other UnitState) bool { return other.Unit != m.Unit && other.Running != "" })
}

// Admits returns why a member may not go to a version, with the others as they are.
func (f Fleet) Admits(m UnitState, to catalog.Version) error {
	if m.Running != "" {
		if err := to.CanFollow(m.Running); err != nil {
			return err
		}
	}
	if m.Obstacle != "" && m.Next == to {
		return errors.New(m.Obstacle)
	}
	for _, other := range f.besides(m) {
		switch ahead := to.Ahead(other.Running); {
		case m.Worker && other.Worker:
		case m.Worker && ahead > 0:
			return fmt.Errorf("kubelet %s would be newer than the API of %s (%s)", to, other.Unit, other.Running)
		case m.Worker && -ahead > maxKubeletLag:
			return fmt.Errorf("kubelet %s would be over %d minor releases behind %s (%s)", to, maxKubeletLag, other.Unit, other.Running)
		case other.Worker && ahead > maxKubeletLag:
			return fmt.Errorf("%s would be over %d minor releases ahead of %s (%s)", to, maxKubeletLag, other.Unit, other.Running)
		case other.Worker && ahead < 0:
			return fmt.Errorf("the API at %s would be older than the kubelet of %s (%s)", to, other.Unit, other.Running)
		case !m.Worker && !other.Worker && ahead > 1:
			return fmt.Errorf("%s would be two minor releases ahead of %s (%s)", to, other.Unit, other.Running)
		}
	}
	return nil
}

// Welcomes returns why a new member may not start with a version. A server must
// match one that runs, since adding a unit is no way to upgrade.
func (f Fleet) Welcomes(m UnitState, with catalog.Version) error {
	servers := f.besides(m).where(isServer)
	if _, matched := servers.find(func(s UnitState) bool { return s.Running.Ahead(with) == 0 }); !m.Worker && len(servers) > 0 && !matched {
		return fmt.Errorf("the payload is %s, and %s runs %s", with, servers[0].Unit, servers[0].Running)
	}
	return f.Admits(m, with)
}
