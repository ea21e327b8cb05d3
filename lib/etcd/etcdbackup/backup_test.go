package etcdbackup

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"

	"leadline/lib/etcd/etcdbackup/backuptest"
)

func history() []backuptest.Write {
	return []backuptest.Write{
		{Revision: 2, Key: LineageKey, Value: "ours"}, {Revision: 3, Key: "a", Value: "1"}, {Revision: 4, Key: "a", Value: "2"},
		{Revision: 5, Key: "gone", Value: "1"}, {Revision: 9, Key: "gone"},
	}
}

func fileOf(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "snapshot.db")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func signed(content []byte) []byte {
	sum := sha256.Sum256(content)
	return slices.Concat(content, sum[:])
}

func TestVerify(t *testing.T) {
	whole := backuptest.Snapshot(t, history()...)
	snapshot, err := Verify(fileOf(t, whole))
	if want := (Contents{Revision: 9, Keys: 2, Lineage: "ours"}); err != nil || snapshot.Contents != want || snapshot.SHA256 != fmt.Sprintf("%x", sha256.Sum256(whole)) {
		t.Errorf("got %+v, %v", snapshot, err)
	}

	flipped, database := slices.Clone(whole), whole[:len(whole)-sha256.Size]
	flipped[len(flipped)/2]++
	for name, c := range map[string]struct {
		content []byte
		want    string
	}{
		"empty":                {nil, "not an etcd snapshot"},
		"an archive":           {[]byte("\x1f\x8b" + strings.Repeat("x", 600)), "unpack it first"},
		"cut":                  {whole[:len(whole)/2], "cut short or damaged"},
		"without its sum":      {database, "cut short or damaged"},
		"with a changed byte":  {flipped, "cut short or damaged"},
		"cut, and then summed": {signed(database[:2*os.Getpagesize()]), "snapshot.db"},
	} {
		if _, err := Verify(fileOf(t, c.content)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

func TestPruneDeletesOnlyOldScheduledSnapshots(t *testing.T) {
	folder, now := Folder(t.TempDir()), time.Date(2030, 1, 4, 0, 0, 0, 0, time.UTC)
	kept := []string{"final-20200101T000000Z.db", "manual-20200101T000000Z.db", "scheduled-20300102T000000Z.db", "scheduled-20300103T000000Z.db", "scheduled-mine.db"}
	for _, name := range append([]string{"scheduled-20300101T000000Z.db", partial + "1"}, kept...) {
		if err := os.WriteFile(folder.Path(name), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if err := folder.Prune(Retention{Newest: 2}, now); err != nil {
		t.Fatal(err)
	}
	files, _ := os.ReadDir(string(folder))
	if !slices.EqualFunc(files, kept, func(file os.DirEntry, name string) bool { return file.Name() == name }) {
		t.Errorf("got %v, want %v", files, kept)
	}
	if newest, err := folder.Newest(Scheduled, now.Add(-36*time.Hour)); err != nil || newest.Name != kept[2] {
		t.Errorf("with one snapshot in the future the newest is %v, %v", newest, err)
	}
}

func TestSnapshotsFromTheFutureDisplaceNone(t *testing.T) {
	folder, now := Folder(t.TempDir()), time.Date(2030, 1, 4, 0, 0, 0, 0, time.UTC)
	for _, taken := range []time.Time{now.Add(-time.Hour), now, now.AddDate(1, 0, 0)} {
		if err := os.WriteFile(folder.Path(nameOf(Scheduled, taken)), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if err := folder.Prune(Retention{Newest: 1}, now); err != nil {
		t.Fatal(err)
	}
	if left, err := folder.List(); err != nil || len(left) != 2 || !left[0].Taken.Equal(now) {
		t.Errorf("got %v, %v, want the one just taken and the one from the future", left, err)
	}
}

func TestParseLocation(t *testing.T) {
	for text, want := range map[string]Location{
		" \r\n":                            {},
		"HTTPS://Store.Example/backups/a/": {Host: "store.example", Bucket: "backups", Prefix: "a"},
		"\"store:9000//backups\"\r\n":      {Host: "store:9000", Bucket: "backups"},
		"http://10.0.0.1/backups/a/b":      {Host: "10.0.0.1", Plain: true, Bucket: "backups", Prefix: "a/b"},
		"S3://backups/a":                   {Host: "s3.amazonaws.com", Bucket: "backups", Prefix: "a"},
	} {
		if got, err := ParseLocation(text); err != nil || got != want {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
	for text, want := range map[string]string{
		"https://store":              "is no bucket",
		"ftp://store/backups":        "not https, http or s3",
		"https://a:hunter2@store/b":  "belong in the secret",
		"https://store/b?k=hunter2":  "not of the form",
		"https://a:hunter2@store:x/": "not of the form",
	} {
		if _, err := ParseLocation(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestABusyStoreHasNotRefused(t *testing.T) {
	for status, want := range map[int]bool{301: true, 403: true, 404: true, 408: false, 429: false, 503: false} {
		if Refused(fmt.Errorf("cannot upload: %w", minio.ErrorResponse{StatusCode: status})) != want {
			t.Errorf("%d counts as a refusal: want %t", status, want)
		}
	}
}

func FuzzParseLocation(f *testing.F) {
	f.Add("https://store:9000/backups/a/../b")
	f.Add("s3://backups")
	f.Fuzz(func(t *testing.T, text string) {
		at, err := ParseLocation(text)
		if err == nil && at != (Location{}) && (at.Host == "" || at.Bucket == "" || slices.Contains(strings.Split(at.Prefix, "/"), "..")) {
			t.Errorf("%q gives %+v", text, at)
		}
	})
}

func FuzzParseName(f *testing.F) {
	f.Add("scheduled-20300101T000000Z.db")
	f.Fuzz(func(t *testing.T, name string) {
		if entry, ours := parseName(name, 0); ours && (nameOf(entry.Kind, entry.Taken) != name || filepath.Base(name) != name) {
			t.Errorf("%q passes for %+v", name, entry)
		}
	})
}

// FuzzInspect changes some bytes of a database, as a failing disk would.
func FuzzInspect(f *testing.F) {
	database := backuptest.Database(f, history()...)
	f.Add(uint16(0), []byte{1})
	f.Add(uint16(4*4096+16), []byte{0xff, 0xff, 0xff, 0x7f})
	f.Fuzz(func(t *testing.T, at uint16, damage []byte) {
		damaged := slices.Clone(database)
		copy(damaged[int(at)%len(damaged):], damage)
		if contents, err := Inspect(fileOf(t, damaged)); err == nil && contents.Keys > len(damaged) {
			t.Errorf("got %+v", contents)
		}
	})
}
