package unittest

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"testing"

	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
	"leadline/lib/release/payload"
)

// component is what a payload holds of one upstream project.
type component struct {
	name, version string
	files         []string
}

func components(role layout.Role) []component {
	all := []component{{"pebble", "1.28.0", []string{"bin/pebble"}}}
	if role == layout.Etcd {
		return append(all, component{"etcd", "3.6.17", []string{"bin/etcd", "bin/etcdctl", "bin/etcdutl"}})
	}
	kubernetes := []string{"bin/kubelet", "bin/kube-proxy"}
	if role == layout.Master {
		kubernetes = append(kubernetes, "bin/kube-apiserver", "bin/kube-controller-manager", "bin/kube-scheduler", "bin/kubectl")
	}
	return append(all,
		component{"kubernetes", "1.34.3", kubernetes},
		component{"containerd", "2.2.10", []string{"bin/containerd", "bin/containerd-shim-runc-v2", "bin/ctr"}},
		component{"runc", "1.5.3", []string{"bin/runc"}},
		component{"cni", "1.10.0", []string{"cni/bridge", "cni/host-local", "cni/loopback", "cni/portmap"}},
		component{"coredns", "1.14.7", []string{"images/coredns.tar", "images/pause.tar", "images/smoke.tar"}})
}

// Payload writes a real payload for a role and returns its path. Each program in
// it is a script that does nothing. Versions replaces those of some components,
// such as "kubernetes", and so changes their files.
func Payload(t testing.TB, role layout.Role, versions map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	manifest := payload.Manifest{Charm: role.Charm(), Arch: runtime.GOARCH, Versions: map[string]string{}}
	for _, c := range components(role) {
		manifest.Versions[c.name] = c.version
	}
	maps.Copy(manifest.Versions, versions)
	sources := map[string]string{}
	for i, c := range components(role) {
		source := filepath.Join(dir, strconv.Itoa(i))
		if err := os.WriteFile(source, []byte("#!/bin/sh\n# "+c.name+" "+manifest.Versions[c.name]+"\n"), disk.Public); err != nil {
			t.Fatal(err)
		}
		for _, file := range c.files {
			sources[file] = source
		}
	}
	for _, name := range []string{"coredns", "pause", "smoke"} {
		if path := "images/" + name + ".tar"; sources[path] != "" {
			manifest.Images = append(manifest.Images, payload.Image{Name: name, Ref: "leadline.invalid/" + name + ":test", Path: path})
		}
	}
	var archive bytes.Buffer
	if err := payload.Write(&archive, manifest, sources); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(dir, payload.Filename)
	if err := os.WriteFile(path, archive.Bytes(), disk.Public); err != nil {
		t.Fatal(err)
	}
	return path
}
