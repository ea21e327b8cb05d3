package main

import (
	"archive/tar"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"leadline/lib/release/payload"
)

// cachePins stands in for the slow builds: it fills the cache with one program for each pin.
func cachePins(t *testing.T, arch architecture, program string) {
	t.Helper()
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	for _, p := range pins() {
		version, err := p.version()
		must(t, err)
		key, err := p.key(version, arch)
		must(t, err)
		_, err = cached(key, func(dir string) error {
			writeFiles(t, dir, map[string]string{"bin/" + p.name: program, "licenses.txt": "terms"})
			return nil
		})
		must(t, err)
	}
	_, err := cached(iptablesKey(arch), func(dir string) error {
		writeFiles(t, dir, map[string]string{"files/bin/iptables": iptablesScript, "licenses/iptables.txt": "terms", "version": "1.8"})
		return nil
	})
	must(t, err)
}

func TestWorkerPayload(t *testing.T) {
	t.Chdir("../..")
	arch, program := archNamed(t, runtime.GOARCH), goProgram(t)
	cachePins(t, arch, program)
	kubernetes := elfProgram(t, arch.machine, stamp("v1.33.4"))
	o := options{
		out:           filepath.Join(t.TempDir(), payload.Filename),
		programs:      writeFiles(t, t.TempDir(), map[string]string{"cmd/pause": program, "cmd/smoke": program, "cmd/volume": program}),
		kubernetesDir: writeFiles(t, t.TempDir(), map[string]string{"kubelet": kubernetes, "kube-proxy": kubernetes, "LICENSE": "terms"}),
	}
	store := payload.Store{Dir: t.TempDir(), Charm: "leadline-worker", Arch: arch.name}
	pack := func() *payload.Payload {
		must(t, packPayload(t.Context(), "worker", arch, o))
		p, err := store.Unpack(t.Context(), o.out)
		must(t, err)
		return p
	}
	p := pack()

	var paths []string
	for _, file := range p.Files {
		paths = append(paths, file.Path)
	}
	want := strings.Fields(`bin/containerd bin/crictl bin/kube-proxy bin/kubelet bin/pebble bin/runc cni/cni
		images/coredns.tar images/metallb.tar images/pause.tar images/smoke.tar images/traefik.tar images/volume.tar iptables/bin/iptables
		licenses/cni.txt licenses/containerd.txt licenses/coredns.txt licenses/crictl.txt licenses/iptables/iptables.txt licenses/kubernetes.txt
		licenses/metallb.txt licenses/pause.txt licenses/pebble.txt licenses/runc.txt licenses/smoke.txt licenses/traefik.txt licenses/volume.txt`)
	if diff := cmp.Diff(want, paths); diff != "" {
		t.Errorf("files (-want +got):\n%s", diff)
	}
	if dns, _ := p.Image("coredns"); p.Versions["kubernetes"] != "1.33.4" || dns.Ref != "leadline.local/coredns:"+p.Versions["coredns"] {
		t.Errorf("got versions %v and image %+v", p.Versions, dns)
	}
	for _, image := range p.Images {
		checkImage(t, filepath.Join(p.Dir, image.Path), image.Name, program)
	}

	writeFiles(t, o.programs, map[string]string{"cmd/smoke": program + "changed"})
	for i, image := range pack().Images {
		if renamed := image.Ref != p.Images[i].Ref; renamed != (image.Name == "smoke") {
			t.Errorf("after a change to smoke, %s is %s", p.Images[i].Ref, image.Ref)
		}
	}

	o.lean = true
	lean := pack()
	for _, path := range want {
		spare := strings.Contains(path, "crictl") || strings.Contains(path, "metallb") || strings.Contains(path, "traefik")
		if packed := lean.Sum(path) != ""; packed == spare {
			t.Errorf("a lean payload has %s: %t", path, packed)
		}
	}
	if o.lean = false; len(pack().Files) != len(want) {
		t.Error("the lean payload is taken for the whole one")
	}
}

func checkImage(t *testing.T, path, name, program string) {
	t.Helper()
	image, err := tarball.ImageFromPath(path, nil)
	must(t, err)
	file, err := image.ConfigFile()
	must(t, err)
	if file.Architecture != runtime.GOARCH || file.Config.User != "65532:65532" || !slices.Equal(file.Config.Entrypoint, []string{"/" + name}) {
		t.Errorf("%s is configured as %+v", name, file)
	}
	flat := mutate.Extract(image)
	defer flat.Close()
	files := tar.NewReader(flat)
	header, err := files.Next()
	must(t, err)
	if content, err := io.ReadAll(files); err != nil || header.Name != name || header.Mode != 0o755 || string(content) != program {
		t.Errorf("%s holds %+v (%v), not its program", name, header, err)
	}
}

func TestCacheKeyFollowsThePin(t *testing.T) {
	t.Chdir(t.TempDir())
	p := pin{name: "dns", module: "example.com/dns"}
	seen := map[string]string{}
	note := func(change, arch string) {
		key, err := p.key("v1.0.0", archNamed(t, arch))
		must(t, err)
		if earlier, ok := seen[key]; ok {
			t.Errorf("%s has the key of %s", change, earlier)
		}
		seen[key] = change
	}
	writeFiles(t, p.source(), map[string]string{"go.sum": "one"})
	note("the first build", "amd64")
	note("another architecture", "arm64")
	writeFiles(t, p.source(), map[string]string{"go.sum": "two"})
	note("another dependency", "amd64")
	p.tags = "small"
	note("another tag", "amd64")
}

func TestMissingCrossCompilerIsNamed(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	for _, arch := range architectures() {
		says := "libseccomp-dev:" + arch.name
		if arch.isHost() {
			says = "apt-get install gcc"
		}
		wantError(t, checkSeccompToolchain(t.Context(), arch, nil), says)
	}
}

func TestLicensesOfLinkedModules(t *testing.T) {
	self, err := os.Executable()
	must(t, err)
	texts, err := licenseTexts(t.Context(), self)
	must(t, err)
	for _, want := range []string{"== Go: LICENSE ==", "== github.com/juju/charm/v12 v12.", "LESSER GENERAL PUBLIC LICENSE"} {
		if !strings.Contains(string(texts), want) {
			t.Errorf("the texts lack %q", want)
		}
	}
}
