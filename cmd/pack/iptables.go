package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"leadline/lib/base/disk"
)

// iptablesScript is each of iptables' names. With its own loader and C library it runs on any distribution.
const iptablesScript = `#!/bin/sh
top=${0%/*}/..
XTABLES_LIBDIR=$top/xtables exec "$top"/lib/ld-linux-* --library-path "$top/lib" "$top/lib/xtables-nft-multi" "${0##*/}" "$@"
`

// iptablesKey changes each month, so that the distribution's fixes reach the payloads.
func iptablesKey(arch architecture) string {
	return fmt.Sprintf("iptables-both-%s-%s", time.Now().Format("2006-01"), arch.name)
}

// debianIptables takes iptables from the building machine's distribution, for nodes that have none.
func debianIptables(ctx context.Context, arch architecture) (component, error) {
	dir, err := cached(iptablesKey(arch), func(dir string) error { return layIptables(ctx, dir, arch) })
	if err != nil {
		return component{}, fmt.Errorf("cannot take iptables for %s from apt: %w", arch.name, err)
	}
	version, err := os.ReadFile(filepath.Join(dir, "version"))
	return component{name: "iptables", version: string(version), bin: filepath.Join(dir, "files", "bin"), licenses: filepath.Join(dir, "licenses")}, err
}

func layIptables(ctx context.Context, dir string, arch architecture) error {
	scratch := filepath.Join(dir, "scratch")
	defer os.RemoveAll(scratch)
	root, version, err := unpackPackages(ctx, scratch, arch, "iptables", "libxtables12", "libmnl0", "libnftnl11", "libc6")
	if err != nil {
		return err
	}
	for _, part := range []struct{ folder, pattern string }{
		{"lib", "sbin/xtables-nft-multi"},
		{"lib", "lib/*/ld-linux-*"},
		{"lib", "lib/*/lib[cm].so.6"},
		{"lib", "lib/*/libxtables.so.12"},
		{"lib", "lib/*/libmnl.so.0"},
		{"lib", "lib/*/libnftnl.so.11"},
		{"xtables", "lib/*/xtables/lib[ix]*.so"},
	} {
		// Older distributions keep some outside /usr.
		outside, _ := filepath.Glob(filepath.Join(root, part.pattern))
		inside, _ := filepath.Glob(filepath.Join(root, "usr", part.pattern))
		if len(outside)+len(inside) == 0 {
			return fmt.Errorf("the packages have no %s", part.pattern)
		}
		for _, file := range append(outside, inside...) {
			err = errors.Join(err, disk.Copy(filepath.Join(dir, "files", part.folder, filepath.Base(file)), file))
		}
	}
	for _, name := range []string{"iptables", "iptables-nft", "ip6tables", "ip6tables-nft"} {
		for _, verb := range []string{"", "-save", "-restore"} {
			err = errors.Join(err, disk.Write(filepath.Join(dir, "files", "bin", name+verb), []byte(iptablesScript), disk.Executable))
		}
	}
	terms, _ := filepath.Glob(filepath.Join(root, "usr/share/doc/*/copyright"))
	for _, file := range terms {
		text, unread := os.ReadFile(file)
		err = errors.Join(err, unread, disk.Write(filepath.Join(dir, "licenses", filepath.Base(filepath.Dir(file))+".txt"), text, disk.Public))
	}
	return errors.Join(err, disk.Write(filepath.Join(dir, "version"), []byte(version), disk.Public))
}

// unpackPackages returns a tree of the packages' files, and the first one's version.
// apt keeps its lists in scratch, so it needs neither root nor the architecture added to dpkg.
func unpackPackages(ctx context.Context, scratch string, arch architecture, names ...string) (root, version string, err error) {
	if err := os.MkdirAll(filepath.Join(scratch, "lists", "partial"), disk.Executable); err != nil {
		return "", "", err
	}
	apt := []string{"--chdir", scratch, "apt-get", "-qq"}
	for _, option := range []string{
		"Dir::State::Lists=" + filepath.Join(scratch, "lists"), "Dir::Cache=" + scratch, "Dir::State::status=" + os.DevNull,
		"APT::Architecture=" + arch.name, "APT::Architectures=" + arch.name, "APT::Sandbox::User=root", "Acquire::Languages=none",
	} {
		apt = append(apt, "-o", option)
	}
	// An update fails if any one source does, which need not be the one that matters.
	updated := execute(ctx, io.Discard, nil, "env", append(apt, "update")...)
	if err := execute(ctx, io.Discard, nil, "env", append(append(apt, "download"), names...)...); err != nil {
		return "", "", errors.Join(updated, err)
	}
	root = filepath.Join(scratch, "root")
	packages, _ := filepath.Glob(filepath.Join(scratch, "*.deb"))
	for _, file := range packages {
		// The name reads NAME_VERSION_ARCH.deb.
		if parts := strings.Split(filepath.Base(file), "_"); parts[0] == names[0] {
			version = parts[1]
		}
		err = errors.Join(err, execute(ctx, io.Discard, nil, "dpkg-deb", "--extract", file, root))
	}
	return root, version, err
}
