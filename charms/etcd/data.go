package etcd

import (
	"context"
	"os"
	"slices"
	"strings"

	"leadline/lib/base/reason"
	"leadline/lib/etcd/etcdadmin"
	"leadline/lib/etcd/etcddata"
	"leadline/lib/etcd/etcdpeers"
	"leadline/lib/etcd/etcdunit"
)

const (
	// CodeStorageMissing is Juju storage that held the data and is not attached.
	CodeStorageMissing reason.Code = "etcd-storage-missing"
	// CodeStorageUnused is Juju storage that came after the data was made.
	CodeStorageUnused reason.Code = "etcd-storage-unused"
)

func (m *member) hasData() bool { return m.origin.Unit != "" }

// readData finds the member's data. It swaps in what a restore has staged, and
// puts aside what no longer belongs to the cluster.
func (m *member) readData(ctx context.Context) (err error) {
	if m.memory, err = m.Recall(); err != nil {
		return err
	}
	if m.memory.Server.Port == 0 {
		m.memory.Evictions = m.cluster.Access.Evictions
		if m.Services.Started(etcdunit.Service) {
			m.memory.Server = m.me.Server // The peers were told what the unit has forgotten.
		}
	}
	var attached []string
	if m.store, attached, err = m.Store(ctx); err != nil {
		return err
	}
	onStorage := m.store.Dir != m.DefaultDir()
	switch {
	case onStorage && m.Event == "data-storage-detaching":
		return m.vacateStorage(ctx)
	case onStorage && (!m.store.Occupied() && !slices.Contains(attached, m.store.Dir) || m.memory.Mounted && m.mounts().lack(m.store.Dir)):
		return reason.Blocked(CodeStorageMissing, "the storage with etcd's data is not at %s", m.store.Dir).WithFix("attach and mount it")
	case m.store.Staged():
		if err := m.adoptStaged(ctx); err != nil {
			return err
		}
	}
	if err := m.judgeData(ctx); err != nil {
		return err
	}
	m.me.Server = m.seat
	if m.Services.Started(etcdunit.Service) && m.memory.Server.Port != 0 {
		m.me.Server = m.memory.Server
	}
	if err := m.noteData(); err != nil || onStorage || len(attached) == 0 {
		return err
	}
	return reason.Note(CodeStorageUnused, "storage is unused").WithFix("replace this unit with one that has it from the start")
}

func (m *member) judgeData(ctx context.Context) error {
	origin, recorded, err := m.store.Origin()
	if err != nil {
		return err
	}
	if !recorded {
		origin = m.guessOrigin()
	}
	mine := m.Owns(origin)
	m.generation = etcdpeers.Latest(m.cluster.Generation(m.cluster.Cluster), m.memory.Generation)
	if mine {
		m.generation = etcdpeers.Latest(m.generation, origin.Generation)
	}
	if origin.Rebuilt && mine && origin.Generation == m.generation || m.view().Rebuilt(m.generation) {
		m.me.Rebuilt = m.generation
	}
	if mine && origin.Generation != m.generation && m.store.Written() && m.defies(ctx, origin, m.generation) {
		origin.Defies, m.generation = m.generation, origin.Generation
	}
	list := m.knownMembers()
	_, listed := list.Member(origin.Member)
	switch {
	case !m.store.Occupied() && m.Services.Started(etcdunit.Service):
		return m.putAside(ctx, "it is gone")
	case !m.store.Occupied():
		return nil
	case !mine:
		return m.putAside(ctx, "another unit left it")
	case origin.Generation != m.generation:
		return m.putAside(ctx, "the cluster was restored or rebuilt")
	case origin.Written && !m.store.Written():
		return m.putAside(ctx, "its log is gone")
	case origin.Member != 0 && list.Index > origin.Since && !listed:
		return m.putAside(ctx, "its member was removed")
	}
	m.origin = origin
	return nil
}

// guessOrigin stands in for a record that is lost. The unit's memory, and what it has told its
// peers, both begin and end with the unit, so data that either knows of is its own.
func (m *member) guessOrigin() etcddata.Origin {
	origin := etcddata.Origin{Unit: m.name, ModelUUID: m.ModelUUID, Initial: etcdadmin.NameOf(m.name) + "=" + m.seat.PeerURL(), Written: true, Defies: m.me.Defies}
	switch {
	case !m.store.Written():
		return etcddata.Origin{}
	case m.memory.Dir == m.store.Dir && m.memory.Generation.Number > 0:
		origin.Generation, origin.Member = m.memory.Generation, m.memory.Member
	case m.me.HasData:
		origin.Generation = m.me.Generation
	default:
		return etcddata.Origin{}
	}
	return origin
}

func (m *member) putAside(ctx context.Context, why string) error {
	if err := m.stopEtcd(ctx); err != nil {
		return err
	}
	m.origin = etcddata.Origin{}
	where, err := m.store.PutAside(m.Now())
	if where != "" {
		m.Log(ctx, "etcd's data is kept in %s, since %s", where, why)
	}
	return err
}

// noteData brings the records on disk, and what the peers are told, up to date with the data.
func (m *member) noteData() error {
	m.me.HasData, m.me.Abandoned, m.me.Defies = m.hasData() && m.store.Written(), 0, m.origin.Defies
	if !m.hasData() {
		m.me.Abandoned = m.memory.Member
		return nil
	}
	m.memory.Dir, m.memory.Mounted = m.store.Dir, m.memory.Mounted || m.store.Dir != m.DefaultDir() && slices.Contains(m.mounts(), m.store.Dir)
	if m.me.HasData {
		m.tellGeneration()
		m.origin.Written, m.origin.Founding = true, false
		m.memory.Generation, m.memory.Member = m.generation, m.origin.Member
	}
	if err := m.store.SetOrigin(m.origin); err != nil {
		return err
	}
	return m.Remember(m.memory)
}

// tellGeneration drops a member list that would pass for one of the new generation.
func (m *member) tellGeneration() {
	if m.me.Generation != m.generation {
		m.me.Generation, m.me.MemberList = m.generation, etcdadmin.MemberList{}
	}
}

// vacateStorage gives up the data on storage that is being detached from a unit
// that stays. The unit then joins again, on the machine's own disk.
func (m *member) vacateStorage(ctx context.Context) error {
	if err := m.withdraw(ctx, etcddata.Store{Dir: m.DefaultDir()}); err != nil {
		m.Log(ctx, "the storage is given up in spite of: %v", err)
	}
	if err := m.putAside(ctx, "its storage is being detached"); err != nil {
		return err
	}
	m.memory.Dir, m.memory.Mounted, m.me.HasData = "", false, false
	if err := m.Remember(m.memory); err != nil {
		return err
	}
	return reason.Working(CodeStorageMissing, "etcd's storage is being detached")
}

// mountPoints is empty when they cannot be read.
type mountPoints []string

func (points mountPoints) lack(dir string) bool {
	return len(points) > 0 && !slices.Contains(points, dir)
}

func (m *member) mounts() (points mountPoints) {
	const mountPoint = 4
	table, _ := os.ReadFile(m.Paths.Host("/proc/self/mountinfo"))
	for line := range strings.Lines(string(table)) {
		if fields := strings.Fields(line); len(fields) > mountPoint {
			points = append(points, fields[mountPoint])
		}
	}
	return points
}
