package etcd

import (
	"context"
	"slices"

	"leadline/lib/base/reason"
	"leadline/lib/etcd/etcdadmin"
	"leadline/lib/etcd/etcddata"
	"leadline/lib/etcd/etcdpeers"
	"leadline/lib/etcd/etcdunit"
	"leadline/lib/juju"
	"leadline/lib/machine/host"
)

const (
	// CodeStorageMissing is Juju storage that held the data and is not attached.
	CodeStorageMissing reason.Code = "etcd-storage-missing"
	// CodeStorageUnused is Juju storage that came after the data was made.
	CodeStorageUnused reason.Code = "etcd-storage-unused"
)

// data is the member's data, and the generation of the cluster that it must belong to.
type data struct {
	peers
	memory etcdunit.Memory
	store  etcddata.Store
	// origin is the zero value while the unit is no member.
	origin     etcddata.Origin
	generation etcdpeers.Generation
	// awaited are the members whose answer a staged rebuild waits for.
	awaited []juju.UnitName
}

func readData(ctx context.Context, p peers) (data, error) {
	d := data{peers: p}
	err := d.find(ctx)
	return d, err
}

func (d *data) hasData() bool { return d.origin.Unit != "" }

// find looks for the member's data. It swaps in what a restore has staged, and
// puts aside what no longer belongs to the cluster.
func (d *data) find(ctx context.Context) (err error) {
	if d.memory, err = d.Recall(); err != nil {
		return err
	}
	if d.memory.Server.Port == 0 {
		d.memory.Evictions = d.cluster.Access.Evictions
		if d.Services.Started(etcdunit.Service) {
			d.memory.Server = d.me.Server // The peers were told what the unit has forgotten.
		}
	}
	var attached []string
	if d.store, attached, err = d.Store(ctx); err != nil {
		return err
	}
	onStorage := d.store.Dir != d.DefaultDir()
	switch {
	case onStorage && d.Event == "data-storage-detaching":
		return d.vacateStorage(ctx)
	case onStorage && (!d.store.Occupied() && !slices.Contains(attached, d.store.Dir) || d.memory.Mounted && d.unmounted(d.store.Dir)):
		return reason.Blocked(CodeStorageMissing, "the storage with etcd's data is not at %s", d.store.Dir).WithFix("attach and mount it")
	case d.store.Staged():
		if err := d.adoptStaged(ctx); err != nil {
			return err
		}
	}
	if err := d.judgeData(ctx); err != nil {
		return err
	}
	d.me.Server = d.server
	if d.Services.Started(etcdunit.Service) && d.memory.Server.Port != 0 {
		d.me.Server = d.memory.Server
	}
	if err := d.noteData(); err != nil || onStorage || len(attached) == 0 {
		return err
	}
	return reason.Note(CodeStorageUnused, "storage is unused").WithFix("replace this unit with one that has it from the start")
}

func (d *data) judgeData(ctx context.Context) error {
	origin, recorded, err := d.store.Origin()
	if err != nil {
		return err
	}
	if !recorded {
		origin = d.guessOrigin()
	}
	mine := d.Owns(origin)
	d.generation = etcdpeers.Latest(d.cluster.Generation(d.cluster.Cluster), d.memory.Generation)
	if mine {
		d.generation = etcdpeers.Latest(d.generation, origin.Generation)
	}
	if origin.Rebuilt && mine && origin.Generation == d.generation || d.view().Rebuilt(d.generation) {
		d.me.Rebuilt = d.generation
	}
	if mine && origin.Generation != d.generation && d.store.Written() && d.defies(ctx, origin, d.generation) {
		origin.Defies, d.generation = d.generation, origin.Generation
	}
	list := d.knownMembers()
	_, listed := list.Member(origin.Member)
	switch {
	case !d.store.Occupied() && d.Services.Started(etcdunit.Service):
		return d.putAside(ctx, "it is gone")
	case !d.store.Occupied():
		return nil
	case !mine:
		return d.putAside(ctx, "another unit left it")
	case origin.Generation != d.generation:
		return d.putAside(ctx, "the cluster was restored or rebuilt")
	case origin.Written && !d.store.Written():
		return d.putAside(ctx, "its log is gone")
	case origin.Member != 0 && list.Index > origin.Since && !listed:
		return d.putAside(ctx, "its member was removed")
	}
	d.origin = origin
	return nil
}

// guessOrigin stands in for a record that is lost. The unit's memory, and what it has told its
// peers, both begin and end with the unit, so data that either knows of is its own.
func (d *data) guessOrigin() etcddata.Origin {
	origin := etcddata.Origin{Unit: d.name, ModelUUID: d.ModelUUID, Initial: etcdadmin.NameOf(d.name) + "=" + d.server.PeerURL(), Written: true, Defies: d.me.Defies}
	switch {
	case !d.store.Written():
		return etcddata.Origin{}
	case d.memory.Dir == d.store.Dir && d.memory.Generation.Number > 0:
		origin.Generation, origin.Member = d.memory.Generation, d.memory.Member
	case d.me.HasData:
		origin.Generation = d.me.Generation
	default:
		return etcddata.Origin{}
	}
	return origin
}

func (d *data) putAside(ctx context.Context, why string) error {
	if err := d.stopEtcd(ctx); err != nil {
		return err
	}
	d.origin = etcddata.Origin{}
	where, err := d.store.PutAside(d.Now())
	if where != "" {
		d.Log(ctx, "etcd's data is kept in %s, since %s", where, why)
	}
	return err
}

// noteData brings the records on disk, and what the peers are told, up to date with the data.
func (d *data) noteData() error {
	d.me.HasData, d.me.Abandoned, d.me.Defies = d.hasData() && d.store.Written(), 0, d.origin.Defies
	if !d.hasData() {
		d.me.Abandoned = d.memory.Member
		return nil
	}
	d.memory.Dir, d.memory.Mounted = d.store.Dir, d.memory.Mounted || d.store.Dir != d.DefaultDir() && slices.Contains(d.mounts(), d.store.Dir)
	if d.me.HasData {
		d.tellGeneration()
		d.origin.Written, d.origin.Founding = true, false
		d.memory.Generation, d.memory.Member = d.generation, d.origin.Member
	}
	if err := d.store.SetOrigin(d.origin); err != nil {
		return err
	}
	return d.Remember(d.memory)
}

// tellGeneration drops a member list that would pass for one of the new generation.
func (d *data) tellGeneration() {
	if d.me.Generation != d.generation {
		d.me.Generation, d.me.MemberList = d.generation, etcdadmin.MemberList{}
	}
}

// vacateStorage gives up the data on storage that is being detached from a unit
// that stays. The unit then joins again, on the machine's own disk.
func (d *data) vacateStorage(ctx context.Context) error {
	if err := d.withdraw(ctx, etcddata.Store{Dir: d.DefaultDir()}); err != nil {
		d.Log(ctx, "the storage is given up in spite of: %v", err)
	}
	if err := d.putAside(ctx, "its storage is being detached"); err != nil {
		return err
	}
	d.memory.Dir, d.memory.Mounted, d.me.HasData = "", false, false
	if err := d.Remember(d.memory); err != nil {
		return err
	}
	return reason.Working(CodeStorageMissing, "etcd's storage is being detached")
}

func (m member) unmounted(dir string) bool {
	points := m.mounts()
	return len(points) > 0 && !slices.Contains(points, dir)
}

// mounts returns none if they cannot be read.
func (m member) mounts() []string {
	points, _ := host.Machine{Root: m.Root}.MountPoints()
	return points
}
