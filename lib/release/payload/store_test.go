package payload

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func wantContent(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s holds %q (%v), want %q", path, got, err, want)
	}
}

func wantNames(t *testing.T, store Store, want ...string) {
	t.Helper()
	got, err := store.names()
	must(t, err)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		t.Errorf("the store holds %v, want %v", got, want)
	}
}

func wantCurrent(t *testing.T, store Store, want *Payload) {
	t.Helper()
	got, err := store.Current()
	must(t, err)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("current payload (-want +got):\n%s", diff)
	}
}

func TestWhatIsWrittenUnpacks(t *testing.T) {
	pause := Image{Name: "pause", Ref: "leadline.local/pause:1", Path: "images/pause.tar"}
	manifest := Manifest{Charm: testCharm, Arch: testArch, Versions: map[string]string{"kubernetes": "1.34.3"}, Images: []Image{pause}}
	files := map[string]string{"bin/kubelet": "kubelet", "cni/bridge": "bridge", pause.Path: "pause", "licenses/a/b.txt": ""}
	archive := pack(t, manifest, files)
	if !bytes.Equal(archive, pack(t, manifest, files)) {
		t.Error("the same input gave different archives")
	}
	store := newStore(t)
	p, err := store.Unpack(t.Context(), save(t, archive))
	must(t, err)

	for path, mode := range map[string]fs.FileMode{"bin/kubelet": 0o755, "cni/bridge": 0o755, pause.Path: 0o644, "licenses/a/b.txt": 0o644} {
		wantContent(t, filepath.Join(p.Dir, path), files[path])
		if info, err := os.Stat(filepath.Join(p.Dir, path)); err != nil || info.Mode() != mode {
			t.Errorf("%s: got %v (%v), want mode %v", path, info, err, mode)
		}
	}
	encoded, err := os.ReadFile(filepath.Join(p.Dir, ManifestName))
	if err != nil || p.ID != sum(encoded) || p.Bin("kubelet") != filepath.Join(store.Dir, p.ID, "bin", "kubelet") {
		t.Errorf("%s in %s is not named after its manifest (%v)", p.ID, p.Dir, err)
	}
	if got, ok := p.Image("pause"); !ok || got != pause || p.Versions["kubernetes"] != "1.34.3" {
		t.Errorf("got manifest %+v", p.Manifest)
	}
	if got, ok := p.Image("coredns"); ok {
		t.Errorf("found %+v, which was not packed", got)
	}
}

func TestWriteRefusesWhatWouldNotUnpack(t *testing.T) {
	program := save(t, []byte("program"))
	for name, sources := range map[string]map[string]string{
		"no files": nil, "path outside": {"../x": program}, "absent source": {"bin/x": program + ".absent"},
	} {
		if err := Write(new(bytes.Buffer), Manifest{Charm: testCharm, Arch: testArch}, sources); err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}

func TestUnpackingAgainWritesNothing(t *testing.T) {
	store := newStore(t)
	first, err := os.Stat(unpackKubelet(t, store, "one").Bin("kubelet"))
	must(t, err)
	second, err := os.Stat(unpackKubelet(t, store, "one").Bin("kubelet"))
	if err != nil || !os.SameFile(first, second) {
		t.Errorf("kubelet was written again (%v)", err)
	}
}

func TestUnpackingAgainRepairs(t *testing.T) {
	for name, damage := range map[string]func(*Payload) error{
		"program deleted":  func(p *Payload) error { return os.Remove(p.Bin("kubelet")) },
		"program emptied":  func(p *Payload) error { return os.Truncate(p.Bin("kubelet"), 0) },
		"mode changed":     func(p *Payload) error { return os.Chmod(p.Bin("kubelet"), 0o600) },
		"manifest emptied": func(p *Payload) error { return os.Truncate(filepath.Join(p.Dir, ManifestName), 0) },
		"manifest deleted": func(p *Payload) error { return os.Remove(filepath.Join(p.Dir, ManifestName)) },
		"program overwritten": func(p *Payload) error {
			return errors.Join(os.WriteFile(p.Bin("kubelet"), []byte("0ne"), 0o755), os.Chtimes(p.Bin("kubelet"), time.Time{}, time.Now().Add(time.Second)))
		},
		"folder deleted": func(p *Payload) error { return os.RemoveAll(p.Dir) },
	} {
		t.Run(name, func(t *testing.T) {
			store := newStore(t)
			p := unpackKubelet(t, store, "one")
			must(t, store.Activate(p))
			must(t, damage(p))
			unpackKubelet(t, store, "one")
			wantContent(t, p.Bin("kubelet"), "one")
			if info, err := os.Stat(p.Bin("kubelet")); err != nil || info.Mode() != 0o755 {
				t.Errorf("kubelet cannot run: %v, %v", info, err)
			}
			wantCurrent(t, store, p)
			wantNames(t, store, p.ID, currentLink)
		})
	}
}

func TestInterruptedUnpackingLeavesTheCurrentPayload(t *testing.T) {
	store := newStore(t)
	old := unpackKubelet(t, store, "old")
	must(t, store.Activate(old))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := store.Unpack(ctx, save(t, kubeletArchive(t, "new"))); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want a cancellation", err)
	}
	wantNames(t, store, old.ID, currentLink)
	wantCurrent(t, store, old)
}

func TestUnpackClearsWhatAKilledHookLeft(t *testing.T) {
	store := newStore(t)
	p := unpackKubelet(t, store, "one")
	must(t, os.Truncate(p.Bin("kubelet"), 1))
	must(t, os.Rename(p.Dir, filepath.Join(store.Dir, partialPrefix+p.ID)))
	wantContent(t, unpackKubelet(t, store, "one").Bin("kubelet"), "one")
	wantNames(t, store, p.ID)
}

func TestActivate(t *testing.T) {
	store := newStore(t)
	wantCurrent(t, store, nil)
	one, two := unpackKubelet(t, store, "one"), unpackKubelet(t, store, "two")
	wantCurrent(t, store, nil)
	for _, p := range []*Payload{one, two, one} {
		must(t, store.Activate(p))
		wantCurrent(t, store, p)
	}
	wantContent(t, filepath.Join(store.Dir, "current", "bin", "kubelet"), "one")

	must(t, os.RemoveAll(two.Dir))
	if err := store.Activate(two); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("activating a deleted payload gave %v", err)
	}
	wantCurrent(t, store, one)
	must(t, os.RemoveAll(one.Dir))
	wantCurrent(t, store, nil)
}

func TestOpenTakesOnlyIDs(t *testing.T) {
	store := newStore(t)
	must(t, store.Activate(unpackKubelet(t, store, "one")))
	for _, id := range []string{"", "current", "..", sum(nil)} {
		if p, err := store.Open(id); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("Open(%q) gave %v, %v", id, p, err)
		}
	}
}

func TestPrune(t *testing.T) {
	store := newStore(t)
	must(t, store.Prune())
	current, kept := unpackKubelet(t, store, "current"), unpackKubelet(t, store, "kept")
	unpackKubelet(t, store, "old")
	must(t, store.Activate(current))
	must(t, os.Mkdir(filepath.Join(store.Dir, partialPrefix+kept.ID), 0o755))
	must(t, os.Mkdir(filepath.Join(store.Dir, "foreign"), 0o755))
	must(t, store.Prune(kept.ID))
	wantNames(t, store, current.ID, kept.ID, currentLink, "foreign")
}

func BenchmarkUnpack(b *testing.B) {
	const size = 64 << 20
	archive, store := save(b, kubeletArchive(b, noise(size))), newStore(b)
	b.SetBytes(size)
	for b.Loop() {
		_, err := store.Unpack(b.Context(), archive)
		must(b, errors.Join(err, store.Prune()))
	}
}

func BenchmarkCurrent(b *testing.B) {
	store := newStore(b)
	must(b, store.Activate(unpackKubelet(b, store, "one")))
	for b.Loop() {
		_, err := store.Current()
		must(b, err)
	}
}
