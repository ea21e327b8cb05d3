package registry

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
	"leadline/lib/base/reason"
	"leadline/lib/base/repair"
	"leadline/lib/juju"
)

// CodeForeignFile is a registry that someone has already described to containerd by hand.
const CodeForeignFile reason.Code = "registry-file"

const (
	// Folder is where containerd looks at each pull, so a change there restarts nothing.
	Folder = "/etc/containerd/certs.d"

	hostsFile = "hosts.toml"
	header    = "# Written by Leadline from the masters' option registries.\n"
)

// Install makes containerd's files those of the set, and leaves other people's
// alone. A registry whose secret cannot be read keeps the files that it has.
func (s Set) Install(ctx context.Context, h *juju.Hook, paths layout.Paths) error {
	var first error
	for _, host := range slices.Sorted(maps.Keys(s)) {
		first = cmp.Or(first, s.install(ctx, h, paths, host))
	}
	return cmp.Or(first, s.prune(paths), s.pruneAuth(paths))
}

// Remove deletes the files that Install wrote in Folder.
func Remove(paths layout.Paths) error { return Set{}.prune(paths) }

func (s Set) install(ctx context.Context, h *juju.Hook, paths layout.Paths, host string) error {
	login, err := ReadLogin(ctx, h, s[host].Secret)
	if err != nil {
		return err
	}
	if err := login.installAuth(paths, host); err != nil {
		return err
	}
	file := paths.Host(Folder, host, hostsFile)
	// containerd prefers a folder named HOST_PORT_ to one named HOST:PORT.
	if rival := paths.Host(Folder, strings.Replace(host, ":", "_", 1)+"_", hostsFile); disk.Exists(rival) && !ours(rival) {
		return foreign(rival)
	}
	text := fmt.Appendf([]byte(header), "server = %q\n", s.scheme(host)+"://"+serverOf(host))
	trust, err := login.installCA(paths, host)
	if err != nil {
		return err
	}
	text = append(text, trust...)

	var listed []string
	for _, mirror := range s[host].Mirrors {
		scheme, at, path := mirror.parts()
		url := scheme + "://" + serverOf(at) + "/v2" + path
		if slices.Contains(listed, url) {
			continue // TOML refuses a table that comes twice.
		}
		listed = append(listed, url)
		if login, err = ReadLogin(ctx, h, s[entryOf(at)].Secret); err != nil {
			return err
		}
		if trust, err = login.installCA(paths, entryOf(at)); err != nil {
			return err
		}
		text = fmt.Appendf(text, "\n[host.%q]\ncapabilities = [\"pull\", \"resolve\"]\noverride_path = true\n%s", url, trust)
	}
	if have, _ := os.ReadFile(file); !ours(file) && !repair.Mangled(have, text) {
		return foreign(file)
	}
	return disk.Write(file, text, disk.Private)
}

func foreign(file string) error {
	return reason.Blocked(CodeForeignFile, "%s is not the charm's", file).WithFix("move it away")
}

// Files returns those that Install has written in Folder.
func Files(paths layout.Paths) []string {
	files, _ := filepath.Glob(paths.Host(Folder, "*", hostsFile)) // The pattern is well formed.
	return slices.DeleteFunc(files, func(file string) bool { return !ours(file) })
}

// installCA returns the line by which containerd trusts a host's own CA, if it has one.
func (l Login) installCA(paths layout.Paths, host string) (line string, err error) {
	if l.CA == "" {
		return "", nil
	}
	ca := paths.Config("registries", host+".crt")
	return fmt.Sprintf("ca = %q\n", ca), disk.Write(ca, []byte(l.CA+"\n"), disk.Public)
}

func (s Set) prune(paths layout.Paths) error {
	files, err := filepath.Glob(paths.Host(Folder, "*", hostsFile))
	for _, file := range files {
		if _, wanted := s[filepath.Base(filepath.Dir(file))]; !wanted && ours(file) {
			err = errors.Join(err, disk.Remove(file))
			_ = os.Remove(filepath.Dir(file)) // It stays if it holds anything else.
		}
	}
	return err
}

func ours(file string) bool {
	text, _ := os.ReadFile(file)
	return bytes.HasPrefix(text, []byte(header))
}
