package etcd

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"testing"

	"leadline/lib/base/disk"
	"leadline/lib/base/flags"
	"leadline/lib/charm/unit/unittest"
	"leadline/lib/etcd/etcdadmin"
	"leadline/lib/etcd/etcdbackup"
	"leadline/lib/etcd/etcddata"
	"leadline/lib/etcd/etcdpeers"
	"leadline/lib/etcd/etcdunit"
	"leadline/lib/interfaces/etcdrel"
	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
)

func TestWhatIsDamagedIsWorkedOutAgain(t *testing.T) {
	originOf := func(u *unittest.Unit) string { return filepath.Join(storeOf(u).Dir, "current", "origin.json") }
	garble := func(owner, key string) func(*world, *unittest.Unit) error {
		return func(w *world, u *unittest.Unit) error {
			w.etcd.Peers(etcdpeers.Endpoint).Set(owner, map[string]string{key: "{"})
			return os.RemoveAll(u.Paths.Host("/var/lib/juju/agents/unit-etcd-0/leadline-last-good"))
		}
	}
	for name, damage := range map[string]func(*world, *unittest.Unit) error{
		"an empty member.json": func(_ *world, u *unittest.Unit) error { return os.Truncate(u.Paths.State("member.json"), 0) },
		"an empty origin.json": func(_ *world, u *unittest.Unit) error { return os.Truncate(originOf(u), 0) },
		"no origin.json":       func(_ *world, u *unittest.Unit) error { return os.Remove(originOf(u)) },
		"both files": func(_ *world, u *unittest.Unit) error {
			return errors.Join(os.Truncate(originOf(u), 0), os.Truncate(u.Paths.State("member.json"), 0))
		},
		"the cluster":   garble("etcd", "charter"),
		"the access":    garble("etcd", "access"),
		"its own value": garble("etcd/0", "peer"),
	} {
		t.Run(name, func(t *testing.T) {
			w, units := cluster(t, 1)
			u, master := units[0], w.relate("master").ask(etcdrel.Request{})
			w.act(u, "rotate-certificates", nil)
			w.act(u, "revoke-client-credentials", jujutest.Values{"id": "all"})
			u.AttachStorage("data", u.Paths.Host("/late"))
			w.Settle()
			before, starts := master.access(), u.Daemon.Starts(etcdunit.Service)

			w.must(damage(w, u))
			u.Wake()
			w.Settle()
			w.wantMembers(u)
			u.WantSettled()
			if after := master.access(); !reflect.DeepEqual(after, before) || u.Daemon.Starts(etcdunit.Service) != starts || len(w.aside(u)) > 0 {
				t.Errorf("the client has %+v, after %d restarts and with %v aside", after, u.Daemon.Starts(etcdunit.Service)-starts, w.aside(u))
			}
			w.wantRoles(u, etcdadmin.Users{"client:operator": "", "client:master/0": etcdadmin.Root})
		})
	}
}

func TestABadOfferHidesNoGoodOne(t *testing.T) {
	w, _ := cluster(t, 3)
	master := w.relate("master").ask(etcdrel.Request{})
	master.relation.Set("etcd/0", map[string]string{"offer": "{"})
	master.on(func(ctx context.Context, hook *juju.Hook, relation juju.Relation) error {
		if access, err := etcdrel.Read(ctx, hook, relation, ""); err == nil || !flags.Serves(err) || len(access.Members) < 2 || access.Cert == "" {
			t.Errorf("got %+v, %v", access.Members, err)
		}
		return nil
	})
}

// onStorage returns the only member, on storage that is a file system of its own.
func onStorage(t *testing.T) (*world, *unittest.Unit, etcddata.Store) {
	w := newWorld(t)
	u := w.add()
	store := etcddata.Store{Dir: u.Paths.Host("/var/lib/juju/storage/data/0")}
	w.mount(u, store.Dir)
	u.AttachStorage("data", store.Dir)
	w.Settle()
	w.raftOf(u).put("kept", "yes")
	return w, u, store
}

func (w *world) mount(u *unittest.Unit, dir string) {
	w.must(disk.Write(u.Paths.Host("/proc/self/mountinfo"), []byte("22 1 8:1 / / rw - ext4 /dev/sda1 rw\n30 22 8:16 / "+dir+" rw - ext4 /dev/sdb rw\n"), disk.Public))
}

func TestNothingStartsOnStorageThatIsNotMounted(t *testing.T) {
	w, u, store := onStorage(t)
	away := u.Paths.Host("/away")
	w.must(errors.Join(os.Rename(store.Dir, away), os.Mkdir(store.Dir, disk.Executable)))
	w.mount(u, "/elsewhere")

	process, _ := u.Daemon.Process(etcdunit.Service)
	said, err := exec.CommandContext(t.Context(), process.Command[0], process.Command[1:]...).CombinedOutput()
	w.wantIn(string(said), "its storage is not mounted")
	u.Fire("start")
	u.WantStatus(juju.Blocked, "the storage with etcd's data is not at")
	// Only a folder that nothing was written to can be removed.
	if removeErr := os.Remove(store.Dir); err == nil || removeErr != nil {
		t.Fatalf("the start gave %v, and under the mount point: %v", err, removeErr)
	}

	w.must(os.Rename(away, store.Dir))
	w.mount(u, store.Dir)
	w.Settle()
	w.wantMembers(u)
}

func TestANewApplicationDoesNotStartEmptyOnOldStorage(t *testing.T) {
	old, last, store := onStorage(t)
	last.Remove()
	old.Settle()
	final, err := etcdbackup.Folder(store.Snapshots()).Newest(etcdbackup.Final, old.Now)
	old.must(err)

	t.Run("again", func(t *testing.T) {
		w := newWorld(t)
		w.UUID = "another"
		successor := w.add()
		successor.AttachStorage("data", store.Dir)
		w.Settle()
		successor.WantStatus(juju.Blocked, "the storage holds an earlier etcd's data: juju run etcd/0 restore file=SNAPSHOT, such as "+final.Name)
		w.act(successor, "restore", jujutest.Values{"file": final.Name})
		w.Settle()
		w.wantMembers(successor)
	})
}
