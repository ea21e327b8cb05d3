package payload

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
)

func TestUnpackNamesWhatIsWrong(t *testing.T) {
	good := kubeletArchive(t, noise(400<<10))
	flipped := bytes.Clone(good)
	flipped[len(flipped)/2] ^= 1
	kubelet, extra := entry{name: "bin/kubelet", content: "kubelet"}, entry{name: "bin/extra", content: "extra"}
	outside, link := entry{name: "../outside", content: "x"}, entry{name: "bin/link", link: "kubelet"}
	listed := manifestEntry(t, kubelet.file())
	crafted := func(entries ...entry) []byte { return compress(t, tarOf(t, entries...)) }
	sized := func(e entry, size int64) File {
		file := e.file()
		file.Size = size
		return file
	}
	setuid := kubelet.file()
	setuid.Mode |= fs.ModeSetuid
	program := map[string]string{"bin/pebble": "pebble"}

	for _, test := range []struct {
		name    string
		archive []byte
		code    reason.Code
		says    string
	}{
		{"empty", nil, CodeEmpty, "empty"},
		{"error page", []byte("\ufeff\r\n<!DOCTYPE HTML>\r\n<title>404</title>"), CodeHTML, "HTML"},
		{"page with no doctype", []byte("<html><body>Sign in"), CodeHTML, "HTML"},
		{"text", []byte("version https://git-lfs"), CodeInvalid, "zstd"},
		{"not compressed", tarOf(t, listed, kubelet), CodeInvalid, "zstd"},
		{"compressed text", compress(t, []byte(strings.Repeat("text ", 200))), CodeInvalid, "no tar"},
		{"short compressed text", compress(t, []byte("text")), CodeInvalid, "no tar"},
		{"another tar", crafted(kubelet), CodeInvalid, "first entry"},
		{"broken manifest", crafted(entry{name: ManifestName, content: "{"}), CodeInvalid, "malformed"},
		{"later format", crafted(entry{name: ManifestName, content: `{"format":99}`}), stored.CodeFormatTooNew, "format 99"},
		{"cut in the magic", good[:2], CodeCutShort, "cut short"},
		{"cut in the manifest", good[:100], CodeCutShort, "cut short"},
		{"cut in a file", good[:len(good)/2], CodeCutShort, "cut short"},
		{"cut in the last sum", good[:len(good)-1], CodeCutShort, "cut short"},
		{"file left out", crafted(manifestEntry(t, kubelet.file(), extra.file()), kubelet), CodeCutShort, "cut short"},
		{"arm64", pack(t, Manifest{Charm: testCharm, Arch: "arm64"}, program), CodeWrongArch, "for arm64, not amd64"},
		{"etcd's", pack(t, Manifest{Charm: "leadline-etcd", Arch: testArch}, program), CodeWrongCharm, "for leadline-etcd"},
		{"long charm name", pack(t, Manifest{Charm: strings.Repeat("x", 99), Arch: testArch}, program), CodeWrongCharm, "xxx"},
		{"flipped bit", flipped, CodeBadSum, "payload"},
		{"changed file", crafted(listed, entry{name: kubelet.name, content: "KUBELET"}), CodeBadSum, "kubelet"},
		{"longer file", crafted(listed, entry{name: kubelet.name, content: "kubelet+"}), CodeBadSum, "kubelet"},
		{"huge files", crafted(manifestEntry(t, sized(kubelet, MaxSize), sized(extra, 1))), CodeTooLarge, "4 GiB"},
		{"sizes that overflow", crafted(manifestEntry(t, sized(kubelet, 1<<62), sized(extra, 1<<62))), CodeTooLarge, "4 GiB"},
		{"huge manifest", crafted(entry{name: ManifestName, content: strings.Repeat(" ", MaxManifestSize+1)}), CodeTooLarge, "manifest"},
		{"path outside", crafted(manifestEntry(t, outside.file()), outside), CodeInvalid, "not a path inside"},
		{"link", crafted(manifestEntry(t, link.file()), link), CodeInvalid, "not a regular file"},
		{"setuid", crafted(manifestEntry(t, setuid), kubelet), CodeInvalid, "mode"},
		{"listed twice", crafted(manifestEntry(t, kubelet.file(), kubelet.file()), kubelet), CodeInvalid, "twice"},
		{"file as a folder", crafted(manifestEntry(t, entry{name: "bin"}.file(), kubelet.file()), entry{name: "bin"}, kubelet), CodeInvalid, "also a folder"},
		{"unlisted file first", crafted(listed, extra, kubelet), CodeInvalid, "bin/extra"},
		{"unlisted file last", crafted(listed, kubelet, extra), CodeInvalid, "bin/extra"},
		{"endless padding", compress(t, slices.Concat(tarOf(t, listed, kubelet), make([]byte, 2*maxPadding))), CodeInvalid, "follows"},
	} {
		t.Run(test.name, func(t *testing.T) {
			store := newStore(t)
			p, err := store.Unpack(t.Context(), save(t, test.archive))
			got := reason.Of(err)
			if p != nil || got == nil || got.Code != test.code || got.Level != reason.LevelBlocked {
				t.Fatalf("got %v and %+v, want blocked with %s", p, got, test.code)
			}
			if !strings.Contains(got.Summary+got.Detail, test.says) {
				t.Errorf("%+v does not say %q", got, test.says)
			}
			if len(got.Summary) >= 50 || (got.Fix != "" && got.Code != stored.CodeFormatTooNew) {
				t.Errorf("%q leaves no room for the caller's fix", got)
			}
			left, _ := filepath.Glob(filepath.Join(store.Dir, "*"))
			if len(left) > 0 {
				t.Errorf("left behind: %v", left)
			}
		})
	}
}

func TestUnpackMissingFile(t *testing.T) {
	_, err := newStore(t).Unpack(t.Context(), filepath.Join(t.TempDir(), "absent"))
	if got := reason.Of(err); got == nil || *got != *Missing() {
		t.Errorf("got %+v, want %+v", got, Missing())
	}
}

func TestOnlyLackOfSpaceIsAFullDisk(t *testing.T) {
	for errno, want := range map[syscall.Errno]reason.Code{
		syscall.ENOSPC: CodeDiskFull, syscall.EDQUOT: CodeDiskFull, syscall.EIO: reason.Unexpected,
	} {
		if got := reason.Of(explainFullDisk(&fs.PathError{Op: "write", Path: "kubelet", Err: errno})); got.Code != want {
			t.Errorf("%v gives %s, want %s", errno, got.Code, want)
		}
	}
}

// FuzzUnpack varies the tar inside the compression, where the sums do not hide it from the fuzzer.
func FuzzUnpack(f *testing.F) {
	kubelet := entry{name: "bin/kubelet", content: "kubelet"}
	f.Add(tarOf(f, manifestEntry(f, kubelet.file()), kubelet))
	f.Add(tarOf(f, kubelet))
	f.Fuzz(func(t *testing.T, plain []byte) {
		store := newStore(t)
		p, err := store.Unpack(t.Context(), save(t, compress(t, plain)))
		if err != nil {
			if got := reason.Of(err); got.Level != reason.LevelBlocked {
				t.Fatalf("no cause for %v", err)
			}
			return
		}
		for _, file := range p.Files {
			content, err := os.ReadFile(filepath.Join(p.Dir, file.Path))
			if err != nil || sum(content) != file.SHA256 || !filepath.IsLocal(file.Path) {
				t.Fatalf("accepted %+v with content %q (%v)", file, content, err)
			}
		}
	})
}
