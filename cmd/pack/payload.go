package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"leadline/lib/base/disk"
	"leadline/lib/release/payload"
)

// charmPrefix turns a folder of charms/ into the charm's name.
const charmPrefix = "leadline-"

// recipe is what one charm's payload is made of.
type recipe struct {
	kubernetes []string
	// pins start with runc, the only one that may need something installed.
	pins []string
	// images are Leadline's own, each named after its folder of cmd/.
	images []string
	// leftOut are programs of those pins for which it has no use.
	leftOut     []string
	definitions []definitions
}

// definitions are CRDs that come with the source of a module.
type definitions struct {
	// name is that of their folder in the payload, and pin the one that requires the module.
	name, pin, module string
	// files is a pattern inside the module.
	files string
}

func recipeFor(charm string) (recipe, error) {
	node := recipe{
		kubernetes: []string{"kubelet", "kube-proxy"},
		pins:       []string{"runc", "pebble", "containerd", "crictl", "cni", "coredns", "metallb", "traefik"},
		images:     []string{"pause", "smoke", "volume"},
	}
	switch charm {
	case "etcd":
		return recipe{pins: []string{"pebble", "etcd"}}, nil
	case "worker":
		node.leftOut = []string{"metallb-controller"}
		return node, nil
	case "master":
		node.kubernetes = append(node.kubernetes, "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl")
		node.pins = append(node.pins, "metrics-server", "local-path-provisioner", "helm")
		node.definitions = []definitions{
			{name: "metallb", pin: "metallb", module: "go.universe.tf/metallb", files: "config/crd/bases/*.yaml"},
			{name: "gateway-api", pin: "traefik", module: "sigs.k8s.io/gateway-api", files: "config/crd/standard/*.yaml"},
		}
		return node, nil
	}
	return recipe{}, fmt.Errorf("there is no payload for %q: choose master, worker or etcd", charm)
}

// lean leaves out what a cluster does not run until an option or a resource asks for it.
func (r recipe) lean() recipe {
	spare := func(pin string) bool { return slices.Contains([]string{"crictl", "helm", "metallb", "traefik"}, pin) }
	r.pins = slices.DeleteFunc(r.pins, spare)
	r.definitions = slices.DeleteFunc(r.definitions, func(d definitions) bool { return spare(d.pin) })
	return r
}

// contents is a payload that is being put together.
type contents struct {
	arch     architecture
	manifest payload.Manifest
	// sources maps a path in the payload to the file that it is copied from.
	sources map[string]string
	images  []imageSpec
	// ownPrograms are Leadline's, and carry no licence texts beside them.
	ownPrograms []string
	// changeable are the sources outside the cache, where a path does not stand for its content.
	changeable []string
}

func packPayload(ctx context.Context, charm string, arch architecture, o options) error {
	r, err := recipeFor(charm)
	if err != nil {
		return err
	}
	if o.lean {
		r = r.lean()
	}
	c := &contents{
		arch:     arch,
		manifest: payload.Manifest{Charm: charmPrefix + charm, Arch: arch.name, Versions: map[string]string{}},
		sources:  map[string]string{},
	}
	if len(r.kubernetes) > 0 {
		if err := c.addKubernetes(ctx, r.kubernetes, o); err != nil {
			return err
		}
		if err := c.addIptables(ctx); err != nil {
			return err
		}
	}
	for _, name := range r.pins {
		if err := c.addPin(ctx, name, r.leftOut); err != nil {
			return err
		}
	}
	for _, d := range r.definitions {
		if err := c.addDefinitions(ctx, d); err != nil {
			return err
		}
	}
	for _, name := range r.images {
		program := filepath.Join(o.programs, "cmd", name)
		c.images = append(c.images, imageSpec{name: name, program: program})
		c.ownPrograms = append(c.ownPrograms, program)
	}
	in := inputs{
		words: append(slices.Sorted(maps.Values(c.sources)), charm, arch.name),
		paths: slices.Concat(c.changeable, c.ownPrograms),
	}
	return refresh(o.out, in, func(out *os.File) error { return c.write(ctx, out) })
}

func (c *contents) addKubernetes(ctx context.Context, programs []string, o options) error {
	kubernetes, err := o.kubernetes(ctx, programs, c.arch)
	if err != nil {
		return err
	}
	for _, name := range programs {
		if err := c.addProgram(payload.BinDir, kubernetes.program(name)); err != nil {
			return err
		}
		if o.kubernetesDir != "" {
			c.changeable = append(c.changeable, kubernetes.program(name))
		}
	}
	c.manifest.Versions[kubernetesName] = kubernetes.version
	return c.addLicenses(kubernetes)
}

func (c *contents) addPin(ctx context.Context, name string, leftOut []string) error {
	built, err := pinned(ctx, name, c.arch)
	if err != nil {
		return err
	}
	c.manifest.Versions[name] = built.version
	programs, err := built.programs()
	if err != nil {
		return err
	}
	for _, program := range programs {
		switch {
		case slices.Contains(leftOut, filepath.Base(program)):
		case built.image:
			c.images = append(c.images, imageSpec{name: filepath.Base(program), program: program, tag: built.version})
		case name == "cni":
			err = c.addProgram(payload.CNIDir, program)
		default:
			err = c.addProgram(payload.BinDir, program)
		}
		if err != nil {
			return err
		}
	}
	return c.addLicenses(built)
}

func (c *contents) addDefinitions(ctx context.Context, d definitions) error {
	source, err := download(ctx, pin{name: d.pin}.source(), d.module)
	if err != nil {
		return err
	}
	files, err := filepath.Glob(filepath.Join(source.Dir, d.files))
	if len(files) == 0 {
		return errors.Join(fmt.Errorf("%s has no %s", d.module, d.files), err)
	}
	for _, file := range files {
		c.sources[path.Join(payload.DefinitionsDir, d.name, filepath.Base(file))] = file
	}
	return nil
}

func (c *contents) addProgram(folder, program string) error {
	c.sources[path.Join(folder, filepath.Base(program))] = program
	return c.arch.check(program)
}

func (c *contents) addIptables(ctx context.Context) error {
	if _, err := exec.LookPath("apt-get"); err != nil {
		log.Print("warning: without apt-get the payload will have no iptables, and each node will need its own")
		return nil //nolint:nilerr // The payload serves without.
	}
	iptables, err := debianIptables(ctx, c.arch)
	if err != nil {
		return err
	}
	c.manifest.Versions[iptables.name] = iptables.version
	return errors.Join(c.addTree(payload.IptablesDir, filepath.Dir(iptables.bin), ""), c.addLicenses(iptables))
}

// addLicenses puts a single file at licenses/NAME.txt, and a folder at licenses/NAME.
func (c *contents) addLicenses(of component) error {
	if of.licenses == "" {
		return nil
	}
	return c.addTree(path.Join(payload.LicensesDir, of.name), of.licenses, ".txt")
}

// addTree adds the files in a folder, or else the one file, with an extension.
func (c *contents) addTree(as, top, extension string) error {
	top, err := filepath.EvalSymlinks(top)
	if err != nil {
		return err
	}
	return filepath.WalkDir(top, func(source string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			c.sources[as+cmp.Or(strings.TrimPrefix(source, top), extension)] = source
		}
		return err
	})
}

func (c *contents) write(ctx context.Context, out *os.File) error {
	scratch, err := os.MkdirTemp("", "leadline-pack-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	for _, spec := range c.images {
		image := payload.Image{Name: spec.name, Path: path.Join(payload.ImagesDir, spec.name+".tar")}
		c.sources[image.Path] = filepath.Join(scratch, spec.name+".tar")
		if image.Ref, err = spec.write(c.sources[image.Path], c.arch); err != nil {
			return err
		}
		c.manifest.Images = append(c.manifest.Images, image)
	}
	for _, program := range c.ownPrograms {
		texts, err := licenseTexts(ctx, program)
		if err != nil {
			return err
		}
		name := filepath.Base(program) + ".txt"
		c.sources[path.Join(payload.LicensesDir, name)] = filepath.Join(scratch, name)
		if err := os.WriteFile(filepath.Join(scratch, name), texts, disk.Public); err != nil {
			return err
		}
	}
	return payload.Write(out, c.manifest, c.sources)
}
