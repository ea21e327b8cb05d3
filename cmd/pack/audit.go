package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// advisoryDatabase is the source of Go's vulnerability database, which any module proxy serves.
const advisoryDatabase = "golang.org/x/vulndb@latest"

// subject is something shipped, and how govulncheck is to read it.
type subject struct {
	name      string
	args, env []string
}

// audit prints the known flaws that the shipped programs can reach, and fails if one has a fix.
func audit(ctx context.Context, locationsFile string, arch architecture, o options) error {
	locations, err := readLocations(locationsFile)
	if err != nil {
		return err
	}
	subjects, err := shipped(ctx, arch, o)
	if err != nil {
		return err
	}
	s, err := newScanner(ctx)
	if err != nil {
		return err
	}
	log.Printf("auditing for %s, with the advisories of %s", arch.name, s.database.Version)
	var fixable int
	var failure error
	for _, subject := range subjects {
		flaws, err := s.scan(ctx, subject, locations)
		if err != nil {
			failure = errors.Join(failure, fmt.Errorf("cannot audit %s: %w", subject.name, err))
			continue
		}
		fmt.Printf("%s: %d reachable\n", subject.name, len(flaws))
		for _, f := range flaws {
			fmt.Printf("  %s\n", f)
			if f.fixed != "" {
				fixable++
			}
		}
	}
	if fixable > 0 {
		return errors.Join(failure, fmt.Errorf("%d reachable flaws have a fix: raise those versions, as docs/payloads.md says", fixable))
	}
	return failure
}

// shipped lists every program in a release.
func shipped(ctx context.Context, arch architecture, o options) ([]subject, error) {
	master, masterErr := recipeFor("master")
	etcd, etcdErr := recipeFor("etcd")
	if err := errors.Join(masterErr, etcdErr); err != nil {
		return nil, err
	}
	own := func(name string, commands []string, more ...string) subject {
		for _, command := range commands {
			more = append(more, "./cmd/"+command)
		}
		return subject{name: name, args: more, env: pin{}.environment(arch)}
	}
	subjects := []subject{own("the charms", append(master.images, "dispatch"), "./hooks/..."), own("the plugin and the catalog's editor", releasePrograms())}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(master.pins, etcd.pins)))) {
		p, err := pinNamed(name)
		if err != nil {
			return nil, err
		}
		s, err := p.subject(ctx, arch)
		if err != nil {
			return nil, err
		}
		subjects = append(subjects, s)
	}
	kubernetes, err := kubernetesSubjects(ctx, master.kubernetes, arch, o)
	return append(subjects, kubernetes...), err
}

// kubernetesSubjects are programs, since to follow the calls in Kubernetes' source takes over 16 GB.
// A flaw in one counts if the linker has kept its function or, without a symbol table, its module.
func kubernetesSubjects(ctx context.Context, programs []string, arch architecture, o options) ([]subject, error) {
	var kubernetes component
	p, found, err := kubernetesPin(o.kubernetesVersion)
	if p.symbols = true; found && err == nil && o.kubernetesDir == "" {
		kubernetes, err = p.provide(ctx, arch)
	} else {
		kubernetes, err = o.kubernetes(ctx, programs, arch)
	}
	var subjects []subject
	for _, name := range programs {
		subjects = append(subjects, subject{name: name + " " + kubernetes.version, args: []string{"-mode", "binary", kubernetes.program(name)}})
	}
	return subjects, err
}

func (p pin) subject(ctx context.Context, arch architecture) (subject, error) {
	version, err := p.version()
	if err != nil {
		return subject{}, err
	}
	if p.symbols = p.auditBuilt; p.auditBuilt {
		built, err := p.provide(ctx, arch)
		return subject{name: p.name + " " + version, args: []string{"-mode", "binary", built.program(p.name)}}, err
	}
	if p.seccomp {
		if err := checkSeccompToolchain(ctx, arch, p.environment(arch)); err != nil {
			return subject{}, fmt.Errorf("cannot audit %s: %w", p.name, err)
		}
	}
	args := append([]string{"-C", p.source(), "-tags", strings.ReplaceAll(p.tags, " ", ",")}, p.targets()...)
	return subject{name: p.name + " " + version, args: args, env: p.environment(arch)}, nil
}

// scanner is govulncheck with the newest advisories.
type scanner struct {
	tool     component
	database downloaded
}

func newScanner(ctx context.Context) (scanner, error) {
	host, err := parseArch(runtime.GOARCH)
	if err != nil {
		return scanner{}, err
	}
	tool, err := pinned(ctx, "govulncheck", host)
	if err != nil {
		return scanner{}, err
	}
	database, err := download(ctx, os.TempDir(), advisoryDatabase)
	return scanner{tool: tool, database: database}, err
}

func (s scanner) scan(ctx context.Context, of subject, locations []location) ([]flaw, error) {
	var report bytes.Buffer
	args := append([]string{"-db", "file://" + filepath.Join(s.database.Dir, "data", "osv"), "-format", "json"}, of.args...)
	if err := execute(ctx, &report, of.env, s.tool.program("govulncheck"), args...); err != nil {
		return nil, err
	}
	return reachableFlaws(&report, locations)
}
