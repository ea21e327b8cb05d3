package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"

	"leadline/lib/base/disk"
)

// noDebugInfo spares the compiler what the linker drops, and so is no part of a build's key.
// The Makefile has the same flag, without which the pins would share no compiled package with Leadline.
const noDebugInfo = "-gcflags=all=-dwarf=false"

// pin is how to build the programs that the tool directives of pins/NAME/go.mod list.
type pin struct {
	name string
	// folder is the one in pins/, if it is not named as the pin is.
	folder string
	// packages are built instead of the tools.
	packages []string
	// suite is a package whose tests are built as one more program.
	suite string
	// module is the requirement whose version is the programs' version.
	module string
	tags   string
	// stamp gives what is set at link time, as NAME=VALUE, where the source does not know its version.
	stamp func(version string) []string
	cgo   bool
	// cflags replace the C compiler's usual -O2 -g.
	cflags string
	// seccomp links libseccomp and the C library statically.
	seccomp bool
	// symbols keeps the symbol table.
	symbols bool
	// auditBuilt has the audit read its program, because the source is beyond govulncheck.
	auditBuilt bool
	// image is whether the program runs in a pod, and so is packed as an image.
	image bool
	// rename maps a name that Go gives a program to its usual one.
	rename map[string]string
}

func pins() []pin {
	return []pin{
		{name: "pebble", module: "github.com/canonical/pebble"},
		{name: "etcd", module: "go.etcd.io/etcd/server/v3", rename: map[string]string{"server": "etcd"}},
		{
			name: "containerd", module: "github.com/containerd/containerd/v2", tags: "no_btrfs no_devmapper no_zfs",
			stamp: versionIn("github.com/containerd/containerd/v2/version.Version"),
		},
		{name: "crictl", module: "sigs.k8s.io/cri-tools", stamp: versionIn("sigs.k8s.io/cri-tools/pkg/version.Version")},
		{name: "runc", module: "github.com/opencontainers/runc", tags: "seccomp netgo osusergo", cgo: true, seccomp: true},
		{
			name: "cni", module: "github.com/containernetworking/plugins",
			stamp: versionIn("github.com/containernetworking/plugins/pkg/utils/buildversion.BuildVersion"),
		},
		{name: "coredns", module: "github.com/coredns/coredns", image: true},
		{name: "metrics-server", module: "sigs.k8s.io/metrics-server", image: true},
		{name: "local-path-provisioner", module: "github.com/rancher/local-path-provisioner", image: true},
		{
			name: "metallb", module: "go.universe.tf/metallb", image: true, stamp: versionIn("go.universe.tf/metallb/internal/version.version"),
			rename: map[string]string{"controller": "metallb-controller", "speaker": "metallb-speaker"},
		},
		{
			name: "traefik", module: "github.com/traefik/traefik/v3", image: true, auditBuilt: true,
			stamp: versionIn("github.com/traefik/traefik/v3/pkg/version.Version"),
		},
		{
			name: "helm", module: "helm.sh/helm/v4", stamp: versionIn("helm.sh/helm/v4/internal/version.version"),
			rename: map[string]string{"helm": "render-chart"},
		},
		{name: "aws-cloud-controller-manager", module: "k8s.io/cloud-provider-aws", image: true},
		// Kubernetes' tests put one of an older release behind the aggregator.
		{name: "sample-apiserver", module: "k8s.io/sample-apiserver"},
		{name: "govulncheck", module: "golang.org/x/vuln"},
		// It reads only the Go releases up to that which compiled it.
		{name: "golangci-lint", module: "github.com/golangci/golangci-lint/v2"},
		{name: "kube-router", module: "github.com/cloudnativelabs/kube-router/v2"},
		{
			name: "juju", module: "github.com/juju/juju", tags: "minimal provider_manual provider_kubernetes", cgo: true,
			cflags: "-O1", // Its SQLite holds only leases.
			rename: map[string]string{"jujud-controller": "jujud"},
		},
	}
}

func versionIn(variable string) func(string) []string {
	return func(version string) []string { return []string{variable + "=" + version} }
}

func pinNamed(name string) (pin, error) {
	all := pins()
	i := slices.IndexFunc(all, func(p pin) bool { return p.name == name })
	if i < 0 {
		return pin{}, fmt.Errorf("there is no pin named %q", name)
	}
	return all[i], nil
}

// pinned returns the programs of pins/NAME.
func pinned(ctx context.Context, name string, arch architecture) (component, error) {
	p, err := pinNamed(name)
	if err != nil {
		return component{}, err
	}
	return p.provide(ctx, arch)
}

func (p pin) source() string {
	return filepath.Join("pins", cmp.Or(p.folder, p.name))
}

func (p pin) targets() []string {
	if len(p.packages) == 0 {
		return []string{"tool"}
	}
	return p.packages
}

// provide builds the programs, unless they are in the cache.
func (p pin) provide(ctx context.Context, arch architecture) (component, error) {
	version, err := p.version()
	if err != nil {
		return component{}, err
	}
	key, err := p.key(version, arch)
	if err != nil {
		return component{}, err
	}
	in := func(dir string) component {
		return component{
			name: p.name, version: strings.TrimPrefix(version, "v"), image: p.image,
			bin: filepath.Join(dir, "bin"), licenses: filepath.Join(dir, "licenses.txt"),
		}
	}
	dir, err := cached(key, func(dir string) error {
		env := p.environment(arch)
		if p.seccomp {
			if err := checkSeccompToolchain(ctx, arch, env); err != nil {
				return err
			}
		}
		return p.build(ctx, in(dir), p.flags(version), env)
	})
	if err != nil {
		return component{}, fmt.Errorf("cannot build %s for %s: %w", p.name, arch.name, err)
	}
	return in(dir), nil
}

// key names the build in the cache. It changes with anything that the programs depend on.
func (p pin) key(version string, arch architecture) (string, error) {
	recipe := slices.Concat(p.flags(version), p.environment(arch), p.targets(), []string{p.suite, runtime.Version(), fmt.Sprint(p.rename)})
	fingerprint, err := inputs{words: recipe, paths: []string{p.source()}}.fingerprint()
	return fmt.Sprintf("%s-%s-%s-%.12s", p.name, version, arch.name, fingerprint), err
}

func (p pin) version() (string, error) {
	path := filepath.Join(p.source(), "go.mod")
	data, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	file, err := modfile.ParseLax(path, data, nil)
	if err != nil {
		return "", err
	}
	for _, required := range file.Require {
		if required.Mod.Path == p.module {
			return required.Mod.Version, nil
		}
	}
	return "", fmt.Errorf("%s does not require %s", path, p.module)
}

func (p pin) flags(version string) []string {
	link := "-s -w"
	if p.symbols {
		link = "-w"
	}
	if p.stamp != nil {
		link += " -X " + strings.Join(p.stamp(version), " -X ")
	}
	if p.seccomp {
		link += " -linkmode external -extldflags -static"
	}
	return []string{"-buildvcs=false", "-trimpath", "-tags", p.tags, "-ldflags", link}
}

func (p pin) environment(arch architecture) []string {
	env := []string{"GOOS=linux", "GOARCH=" + arch.name, "GOFLAGS=-mod=readonly", "GOWORK=off"}
	if p.cflags != "" {
		env = append(env, "CGO_CFLAGS="+p.cflags)
	}
	switch {
	case !p.cgo:
		return append(env, "CGO_ENABLED=0")
	case arch.isHost():
		return append(env, "CGO_ENABLED=1")
	}
	return append(env, "CGO_ENABLED=1", "CC="+crossCompiler(arch), "PKG_CONFIG_LIBDIR=/usr/lib/"+arch.gnu+"-linux-gnu/pkgconfig")
}

func (p pin) build(ctx context.Context, into component, flags, env []string) error {
	compile := func(verb []string, packages ...string) error {
		return execute(ctx, os.Stderr, env, "go", slices.Concat([]string{"-C", p.source()}, verb, flags, []string{noDebugInfo, "-o", into.bin + "/"}, packages)...)
	}
	if err := compile([]string{"build"}, p.targets()...); err != nil {
		return err
	}
	if p.suite != "" {
		if err := compile([]string{"test", "-c", "-vet=off"}, p.suite); err != nil {
			return err
		}
	}
	for from, to := range p.rename {
		if err := os.Rename(into.program(from), into.program(to)); err != nil {
			return err
		}
	}
	programs, err := into.programs()
	if err != nil {
		return err
	}
	texts, err := licenseTexts(ctx, programs...)
	if err != nil {
		return err
	}
	if p.seccomp {
		texts = append(texts, debianLicenseTexts("libseccomp-dev", "libc6")...)
	}
	return disk.Write(into.licenses, texts, disk.Public)
}

func crossCompiler(arch architecture) string {
	return arch.gnu + "-linux-gnu-gcc"
}

// checkSeccompToolchain says what to install, where the compiler would give a page of errors.
func checkSeccompToolchain(ctx context.Context, arch architecture, env []string) error {
	compiler, install := "gcc", "apt-get install gcc libc6-dev pkg-config libseccomp-dev"
	if !arch.isHost() {
		compiler = crossCompiler(arch)
		install = fmt.Sprintf("dpkg --add-architecture %[1]s && apt-get update && apt-get install crossbuild-essential-%[1]s libseccomp-dev:%[1]s", arch.name)
	}
	if _, err := exec.LookPath(compiler); err != nil || execute(ctx, nil, env, "pkg-config", "--exists", "libseccomp") != nil {
		return fmt.Errorf("it needs %s and libseccomp for %s; as root, run: %s", compiler, arch.name, install)
	}
	return nil
}
