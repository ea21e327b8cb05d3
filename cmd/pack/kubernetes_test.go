package main

import (
	"bytes"
	"debug/elf"
	"path/filepath"
	"testing"
)

func stamp(version string) string {
	return "\x00\x00" + version + "\x00\x00"
}

func TestStampedVersion(t *testing.T) {
	for _, test := range []struct{ program, version, problem string }{
		{program: stamp("v1.34.3") + stamp("v1.34.3"), version: "1.34.3"},
		{program: stamp("v1.35.0-rc.1+a1b2"), version: "1.35.0-rc.1+a1b2"},
		{program: "dep\tgrpc\tv1.72.1\th1:\x00v1.2.3json" + stamp("v1.Pod") + stamp("v1.33.4"), version: "1.33.4"},
		{program: "\x00v1.33.4\x00v1.34.3\x00", problem: "both 1.33.4 and 1.34.3"},
		{program: stamp("v0.0.0-master"), problem: "not stamped"},
	} {
		got, err := stampedVersion([]byte(test.program))
		if test.problem != "" {
			wantError(t, err, test.problem)
		} else if err != nil || got != test.version {
			t.Errorf("%q: got %q and %v, want %s", test.program, got, err, test.version)
		}
	}
}

func FuzzStampedVersion(f *testing.F) {
	f.Add([]byte(stamp("v1.34.3-rc.1")))
	f.Fuzz(func(t *testing.T, program []byte) {
		if version, err := stampedVersion(program); err == nil && !bytes.Contains(program, []byte("\x00v"+version+"\x00")) {
			t.Errorf("found %q, which is not there", version)
		}
	})
}

func TestKubernetesFromAFolder(t *testing.T) {
	programs := []string{"kubelet", "kube-proxy"}
	program := func(version string) string { return elfProgram(t, elf.EM_AARCH64, stamp(version)) }
	release := writeFiles(t, t.TempDir(), map[string]string{
		"server/bin/kubelet": program("v1.34.3"), "server/bin/kube-proxy": program("v1.34.3"), "LICENSES/LICENSE": "terms",
	})
	for _, dir := range []string{release, filepath.Join(release, "server", "bin")} {
		c, err := folderKubernetes(dir, programs)
		if err != nil || c.version != "1.34.3" || c.licenses != filepath.Join(release, "LICENSES") {
			t.Errorf("%s: got %+v (%v)", dir, c, err)
		}
	}

	_, err := folderKubernetes(release, []string{"kubelet", "kube-apiserver", "kubectl"})
	wantError(t, err, "lacks kube-apiserver, kubectl")
	_, err = folderKubernetes(filepath.Join(release, "LICENSES", "LICENSE"), programs)
	wantError(t, err, "not a folder")
	mixed := writeFiles(t, t.TempDir(), map[string]string{"kubelet": program("v1.34.3"), "kube-proxy": program("v1.33.4")})
	_, err = folderKubernetes(mixed, programs)
	wantError(t, err, "kube-proxy is 1.33.4 but kubelet is 1.34.3")
}

func TestKubernetesVersionMustBeExact(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Setenv("PATH", t.TempDir())
	for version, says := range map[string]string{
		"1.34": "whole version", "1.34.*": "not a version number", "v1.34.3": "micromamba is not on PATH",
	} {
		_, err := condaKubernetes(t.Context(), version, archNamed(t, "amd64"))
		wantError(t, err, says)
	}
}

func TestAPinnedSeriesIsBuiltAtItsOwnVersionOnly(t *testing.T) {
	t.Chdir(writeFiles(t, t.TempDir(), map[string]string{"pins/kubernetes-1.37/go.mod": "module m\nrequire k8s.io/kubernetes v1.37.3\n"}))
	for version, want := range map[string]bool{"1.37": true, "v1.37.3": true, "1.34.3": false, "latest": false} {
		if _, found, err := kubernetesPin(version); found != want || err != nil {
			t.Errorf("%s: got a pin: %t (%v)", version, found, err)
		}
	}
	_, _, err := kubernetesPin("1.37.1")
	wantError(t, err, "pins/kubernetes-1.37 pins v1.37.3")
}
