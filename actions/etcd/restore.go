package etcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"leadline/lib/base/options"
	"leadline/lib/charm/unit"
	"leadline/lib/etcd/etcdadmin"
	"leadline/lib/etcd/etcdbackup"
	"leadline/lib/etcd/etcddata"
	"leadline/lib/etcd/etcdpeers"
	"leadline/lib/etcd/etcdunit"
	"leadline/lib/juju"
)

// recovery is what restore and rebuild both need. They only stage the new data: the
// flags swap it in, and the other units follow the higher generation.
type recovery struct {
	runner
	settings   etcdunit.Settings
	cluster    etcdunit.Peers
	store      etcddata.Store
	generation etcdpeers.Generation
	// revision is the member's own, if it answers.
	revision int64
	// rebuilds is set when the other members are taken for lost.
	rebuilds bool
}

func (o runner) prepareRecovery(ctx context.Context) (recovery, error) {
	settings, settingsErr := o.settings(ctx)
	cluster, clusterErr := o.Cluster(ctx)
	store, _, storeErr := o.Store(ctx)
	memory, memoryErr := o.Recall()
	if err := errors.Join(settingsErr, clusterErr, storeErr, memoryErr); err != nil {
		return recovery{}, err
	}
	s := recovery{runner: o, settings: settings, cluster: cluster, store: store, generation: etcdpeers.Latest(cluster.Generation(cluster.Cluster), memory.Generation)}
	if s.generation.Number == 0 || !cluster.Peers[o.Hook.Unit].Server.Addr.IsValid() {
		return recovery{}, errors.New("this unit is not set up yet: its status says why")
	}
	if status, err := o.StatusOf(ctx, o.Self()); err == nil {
		s.revision = status.Revision
	}
	return s, nil
}

func (o runner) restore(ctx context.Context, _ *unit.Unit) (juju.Results, error) {
	params, paramsErr := juju.Params[struct {
		File    string `json:"file"`
		SHA256  string `json:"sha256"`
		Foreign bool   `json:"foreign"`
	}](ctx, o.Hook)
	s, err := o.prepareRecovery(ctx)
	if err := cmp.Or(paramsErr, err); err != nil {
		return nil, err
	}
	snapshot, fetched, err := s.open(ctx, options.Trim(params.File))
	if err != nil {
		return nil, fmt.Errorf("nothing was changed: %w", err)
	}
	if fetched {
		defer os.Remove(snapshot.Path)
	}
	if want := options.Trim(params.SHA256); want != "" && !strings.EqualFold(want, snapshot.SHA256) {
		return nil, fmt.Errorf("nothing was changed: the file's sum is %s, not %s", snapshot.SHA256, want)
	}
	lineage, err := o.Lineage()
	if err != nil {
		return nil, err
	}
	if snapshot.Lineage != lineage && !params.Foreign && !s.empty(ctx) {
		return nil, fmt.Errorf("nothing was changed: the snapshot is of %s, and this is %s: add foreign=true if you mean it",
			cmp.Or(snapshot.Lineage, "a cluster that this charm never ran"), lineage)
	}
	return s.stage(ctx, etcddata.Seed{File: snapshot.Path}, snapshot.Contents)
}

// open verifies a snapshot, after fetching it if it is in the S3 store.
func (s recovery) open(ctx context.Context, file string) (snapshot etcdbackup.Snapshot, fetched bool, err error) {
	folder := etcdbackup.Folder(s.store.Snapshots())
	if !strings.HasPrefix(strings.ToLower(file), "s3://") {
		if !filepath.IsAbs(file) {
			file = folder.Path(file)
		}
		snapshot, err = etcdbackup.Verify(file)
		return snapshot, false, err
	}
	bucket, err := s.Bucket(ctx, s.settings)
	if err != nil {
		return snapshot, false, err
	}
	snapshot, err = bucket.Get(ctx, file, folder)
	return snapshot, true, err
}

// empty reports whether the cluster is yet to be born, or is known to hold no key but the charm's own.
func (s recovery) empty(ctx context.Context) bool {
	if !s.cluster.Cluster.Born && !s.store.Occupied() && len(s.cluster.Holders(s.generation)) == 0 {
		return true
	}
	keys, err := etcdunit.Ask(ctx, s.Local, s.Self(), func(member etcdadmin.Client, ctx context.Context) (int64, error) { return member.CountKeys(ctx, "") })
	return err == nil && keys <= 1
}

func (o runner) rebuild(ctx context.Context, _ *unit.Unit) (juju.Results, error) {
	params, paramsErr := juju.Params[struct {
		From  string `json:"from"`
		Force bool   `json:"force"`
	}](ctx, o.Hook)
	s, err := o.prepareRecovery(ctx)
	if err := cmp.Or(paramsErr, err); err != nil {
		return nil, err
	}
	from := options.Trim(params.From)
	switch aside, listErr := s.store.ListAside(); {
	case from != "" && !slices.Contains(aside, filepath.Base(from)):
		err = cmp.Or(listErr, fmt.Errorf("no data was put aside as %q: see list-snapshots", from))
	case from == "" && params.Force && s.store.Written():
		err = s.Services.Stop(ctx, etcdunit.Service)
	case from == "":
		s.rebuilds, err = true, s.stopSurvivor(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("nothing was changed: %w", err)
	}
	database := s.store.Database(from)
	contents, err := etcdbackup.Inspect(database)
	if err != nil {
		return nil, fmt.Errorf("nothing was changed: %w", err)
	}
	return s.stage(ctx, etcddata.Seed{File: database, Raw: true}, contents)
}

// stopSurvivor stops etcd, so that its database is whole, once it is clear that
// no member that answers, itself or over Juju, has quorum or newer data.
func (s recovery) stopSurvivor(ctx context.Context) error {
	if dissenter := s.cluster.Dissenter(s.generation); dissenter != "" {
		return fmt.Errorf("%s and %s hold different data: add force=true on the one whose data is to stay", dissenter, s.generation.Founder)
	}
	if origin, _, err := s.store.Origin(); err != nil || origin.Generation != s.generation || !s.store.Written() {
		return cmp.Or(err, errors.New("this unit has no current data: run rebuild on a member, or restore a snapshot"))
	}
	var newest etcdadmin.Member
	var theirs int64
	for _, r := range s.survey(ctx, s.cluster.MemberList(s.generation)) {
		if r.err != nil {
			continue
		}
		if _, err := etcdunit.Ask(ctx, s.Local, r.member, etcdadmin.Client.MemberList); err == nil {
			return fmt.Errorf("%s has quorum, so there is nothing to rebuild", r.member)
		}
		if r.status.Revision > theirs {
			newest, theirs = r.member, r.status.Revision
		}
	}
	ours, err := s.ownRevision(ctx)
	if err != nil {
		return err
	}
	if theirs > ours {
		return etcdpeers.NewerData(newest.String(), theirs, ours)
	}
	if err := s.cluster.Objection(s.Hook.Unit, ours); err != nil {
		return err
	}
	return s.Services.Stop(ctx, etcdunit.Service)
}

// ownRevision reads that of a silent member from its database, for which it must be stopped.
func (s recovery) ownRevision(ctx context.Context) (int64, error) {
	if s.revision > 0 {
		return s.revision, nil
	}
	if err := s.Services.Stop(ctx, etcdunit.Service); err != nil {
		return 0, err
	}
	contents, err := etcdbackup.Inspect(s.store.Database(""))
	return contents.Revision, err
}

func (s recovery) stage(ctx context.Context, seed etcddata.Seed, contents etcdbackup.Contents) (juju.Results, error) {
	server, err := s.WantedServer(ctx, s.settings)
	if err != nil {
		return nil, err
	}
	next := etcdpeers.Generation{
		Number: s.generation.Number + 1, Founder: s.Hook.Unit, Floor: max(s.generation.Floor, s.revision, contents.Revision) + etcdpeers.Leap,
	}
	seed.Name, seed.PeerURL, seed.Token, seed.Bump = s.Self().Name, server.PeerURL(), s.Token(next), next.Floor-contents.Revision
	origin := etcddata.Origin{Unit: s.Hook.Unit, ModelUUID: s.ModelUUID, Generation: next, Initial: seed.Name + "=" + seed.PeerURL, Written: true, Rebuilt: s.rebuilds}
	seed.Users = s.users(ctx)
	if err := s.store.Stage(origin, func(dataDir string) error { return s.Unpack(ctx, seed, dataDir) }); err != nil {
		return nil, fmt.Errorf("nothing was changed: %w", err)
	}
	outcome := "this member starts again with that data, and the others join it; the status shows progress"
	if s.rebuilds && len(s.cluster.Awaited(s.Hook.Unit)) > 0 {
		outcome = fmt.Sprintf("unless another member says within %s that it has quorum or newer data, %s", etcdpeers.Silence, outcome)
	}
	return juju.Results{
		"revision": strconv.FormatInt(contents.Revision, 10), "keys": strconv.Itoa(contents.Keys), "old-data": s.store.Aside(), "outcome": outcome,
	}, nil
}

// users returns today's, whatever the data had. A foreign charm that had Kubernetes'
// keys starts with no user: the leader decides anew, by whose data this turns out to be.
func (s recovery) users(ctx context.Context) etcdadmin.Users {
	access := s.cluster.Access
	// etcd knows of a revocation before Juju has told this unit.
	live, err := etcdunit.Ask(ctx, s.Local, s.Self(), etcdadmin.Client.Auth)
	access.CatchUp(live, s.Now())
	users := s.cluster.OwnUsers(access, s.Now())
	for user, role := range access.Users {
		if client := etcdpeers.ClientOf(user); client != "" && (role == etcdadmin.Guest || client.Application() == access.Owner) {
			users[user] = role
		}
	}
	if live.Enabled {
		maps.DeleteFunc(users, func(user string, role etcdadmin.Role) bool {
			return user != etcdadmin.RootUser && live.Users[user] != role
		})
	}
	for _, credential := range s.cluster.Credentials(access, s.Now()) {
		switch {
		case credential.Revoked:
			users[credential.Tombstone()] = etcdadmin.NoRole
		case err != nil:
			// A revocation restarts the members, and so may be why etcd is silent. The leader adds those that are valid.
			delete(users, credential.User())
		}
	}
	return users
}
