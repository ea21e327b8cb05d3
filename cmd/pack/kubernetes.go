package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/mod/semver"

	"leadline/lib/base/disk"
)

const kubernetesName = "kubernetes"

// kubernetesPin returns the pin of a series such as 1.37, or of the version that it pins. Other series have none.
func kubernetesPin(version string) (p pin, found bool, err error) {
	version = strings.TrimPrefix(version, "v")
	series := strings.TrimPrefix(semver.MajorMinor("v"+version), "v")
	p = pin{
		name: kubernetesName, folder: kubernetesName + "-" + series, module: "k8s.io/kubernetes",
		tags: "selinux notest grpcnotrace", stamp: kubernetesStamp,
	}
	if !disk.Exists(p.source()) {
		return pin{}, false, nil
	}
	pinned, err := p.version()
	if err == nil && version != series && "v"+version != pinned {
		err = fmt.Errorf("cannot build Kubernetes %s: %s pins %s; ask for %s, or change the pin as docs/payloads.md says", version, p.source(), pinned, series)
	}
	return p, true, err
}

// kubernetesStamp is what Kubernetes' own build tells the linker.
func kubernetesStamp(version string) []string {
	major, minor, _ := strings.Cut(strings.TrimPrefix(semver.MajorMinor(version), "v"), ".")
	var stamp []string
	for _, in := range []string{"k8s.io/component-base/version", "k8s.io/client-go/pkg/version"} {
		stamp = append(stamp, in+".gitVersion="+version, in+".gitMajor="+major, in+".gitMinor="+minor, in+".gitCommit=", in+".gitTreeState=archive")
	}
	return stamp
}

// releasedKubernetes builds a series that has a pin, and takes an older one from conda-forge.
func releasedKubernetes(ctx context.Context, version string, arch architecture) (component, error) {
	p, found, err := kubernetesPin(version)
	switch {
	case err != nil:
		return component{}, err
	case found:
		return p.provide(ctx, arch)
	}
	return condaKubernetes(ctx, version, arch)
}

func condaKubernetes(ctx context.Context, version string, arch architecture) (component, error) {
	version = strings.TrimPrefix(version, "v")
	if strings.Count(version, ".") != 2 {
		return component{}, fmt.Errorf("cannot install Kubernetes %q: give a series that pins/ has, such as 1.37, or a whole version, such as 1.34.3", version)
	}
	c, err := condaSet{
		name:       kubernetesName,
		version:    version,
		packages:   []string{"kubernetes-server", "kubernetes-node", "kubernetes-client"},
		standalone: true,
	}.provide(ctx, arch)
	if err != nil {
		return c, fmt.Errorf("%w\nfor a payload, KUBERNETES_DIR can name a folder of Kubernetes' own programs instead", err)
	}
	return c, nil
}

// kubernetes returns the Kubernetes that the command line asks for.
func (o options) kubernetes(ctx context.Context, programs []string, arch architecture) (component, error) {
	if o.kubernetesDir != "" {
		return folderKubernetes(o.kubernetesDir, programs)
	}
	return releasedKubernetes(ctx, o.kubernetesVersion, arch)
}

// folderKubernetes takes Kubernetes from a user's folder: either the one that
// holds the programs, or the top of an unpacked official release.
func folderKubernetes(dir string, programs []string) (component, error) {
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return component{}, fmt.Errorf("cannot take Kubernetes from %s: it is not a folder", dir)
	}
	c := component{name: kubernetesName, bin: dir}
	for _, below := range []string{"server/bin", "node/bin"} {
		if bin := filepath.Join(dir, below); disk.Exists(bin) {
			c.bin = bin
			break
		}
	}
	missing := slices.DeleteFunc(slices.Clone(programs), func(name string) bool { return disk.Exists(c.program(name)) })
	if len(missing) > 0 {
		return component{}, fmt.Errorf("cannot take Kubernetes from %s: it lacks %s", c.bin, strings.Join(missing, ", "))
	}
	var err error
	if c.version, err = kubernetesVersion(c, programs); err != nil {
		return component{}, err
	}
	for _, place := range []string{"LICENSES", "LICENSE", "../../LICENSES"} {
		if disk.Exists(c.program(place)) {
			c.licenses = c.program(place)
			return c, nil
		}
	}
	log.Printf("warning: %s has no LICENSE or LICENSES, so the payload will not carry Kubernetes' licence", c.bin)
	return c, nil
}

// kubernetesVersion returns the one version that all of the programs have. It
// reads them, since they may be for a machine that this one cannot imitate.
func kubernetesVersion(c component, programs []string) (string, error) {
	var agreed string
	for _, name := range programs {
		program, err := os.ReadFile(c.program(name))
		if err != nil {
			return "", err
		}
		version, err := stampedVersion(program)
		if err != nil {
			return "", fmt.Errorf("cannot tell the version of %s: %w", c.program(name), err)
		}
		if agreed != "" && version != agreed {
			return "", fmt.Errorf("%s is %s but %s is %s: use one release", c.program(name), version, programs[0], agreed)
		}
		agreed = version
	}
	return agreed, nil
}

var versionStamp = regexp.MustCompile(`^\x00v(1\.\d+\.\d+(?:[-+][0-9A-Za-z.+-]+)?)\x00`)

// stampedVersion finds the version that Kubernetes' build gives the linker.
// The linker sets such a string apart with zero bytes, whereas the compiler's
// own strings, other modules' versions among them, run into one another.
func stampedVersion(program []byte) (string, error) {
	const lead = "\x00v1."
	var found string
	for {
		at := bytes.Index(program, []byte(lead))
		if at < 0 {
			break
		}
		if match := versionStamp.FindSubmatch(program[at:]); match != nil {
			if found != "" && found != string(match[1]) {
				return "", fmt.Errorf("it is stamped with both %s and %s", found, match[1])
			}
			found = string(match[1])
		}
		program = program[at+len(lead):]
	}
	if found == "" {
		return "", errors.New("it is not stamped with one, as Kubernetes' releases are")
	}
	return found, nil
}
