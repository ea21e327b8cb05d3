package payload

import (
	"archive/tar"
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/klauspost/compress/zstd"

	"leadline/lib/base/stored"
)

const testCharm, testArch = "leadline-worker", "amd64"

func newStore(t testing.TB) Store {
	return Store{Dir: filepath.Join(t.TempDir(), "payloads"), Charm: testCharm, Arch: testArch}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func save(t testing.TB, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), Filename)
	must(t, os.WriteFile(path, content, 0o600))
	return path
}

// pack returns an archive that Write made from the given paths and contents.
func pack(t testing.TB, manifest Manifest, files map[string]string) []byte {
	t.Helper()
	sources := map[string]string{}
	for path, content := range files {
		sources[path] = save(t, []byte(content))
	}
	var archive bytes.Buffer
	must(t, Write(&archive, manifest, sources))
	return archive.Bytes()
}

// kubeletArchive returns a payload of one program.
func kubeletArchive(t testing.TB, content string) []byte {
	t.Helper()
	return pack(t, Manifest{Charm: testCharm, Arch: testArch}, map[string]string{"bin/kubelet": content})
}

func unpackKubelet(t testing.TB, store Store, content string) *Payload {
	t.Helper()
	p, err := store.Unpack(t.Context(), save(t, kubeletArchive(t, content)))
	must(t, err)
	return p
}

// entry is a member of an archive that Write would refuse to make.
type entry struct {
	name, content, link string
}

func manifestEntry(t testing.TB, files ...File) entry {
	t.Helper()
	encoded, err := stored.Encode(Manifest{Charm: testCharm, Arch: testArch, Files: files})
	must(t, err)
	return entry{name: ManifestName, content: string(encoded)}
}

func (e entry) file() File {
	return File{Path: e.name, Size: int64(len(e.content)), Mode: 0o755, SHA256: sum([]byte(e.content))}
}

func tarOf(t testing.TB, entries ...entry) []byte {
	t.Helper()
	var plain bytes.Buffer
	archive := tar.NewWriter(&plain)
	for _, e := range entries {
		h := header(e.file())
		if e.link != "" {
			h.Typeflag, h.Linkname = tar.TypeSymlink, e.link
		}
		must(t, archive.WriteHeader(h))
		_, err := archive.Write([]byte(e.content))
		must(t, err)
	}
	must(t, archive.Close())
	return plain.Bytes()
}

func compress(t testing.TB, plain []byte) []byte {
	t.Helper()
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest))
	must(t, err)
	return encoder.EncodeAll(plain, nil)
}

// noise does not compress, so it spans several of zstd's blocks.
func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return string(data)
}
