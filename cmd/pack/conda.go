package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"leadline/lib/base/disk"
)

// condaSet is packages of one version that come from conda-forge.
type condaSet struct {
	name     string
	version  string
	packages []string
	// standalone programs need none of conda's libraries.
	standalone bool
}

var condaVersion = regexp.MustCompile(`^\d+(\.\d+)*$`)

// provide installs the packages unless they are in the cache. The component's
// programs are in the bin folder of a conda prefix.
func (s condaSet) provide(ctx context.Context, arch architecture) (component, error) {
	if !condaVersion.MatchString(s.version) {
		return component{}, fmt.Errorf("cannot install %s: %q is not a version number", s.name, s.version)
	}
	in := func(dir string) component {
		return component{name: s.name, version: s.version, bin: filepath.Join(dir, "prefix", "bin"), licenses: filepath.Join(dir, "licenses")}
	}
	dir, err := cached(strings.Join([]string{s.name, s.version, arch.name}, "-"), func(dir string) error {
		return s.install(ctx, in(dir), arch)
	})
	if err != nil {
		return component{}, fmt.Errorf("cannot install %s %s for %s from conda-forge: %w", s.name, s.version, arch.name, err)
	}
	return in(dir), nil
}

func (s condaSet) install(ctx context.Context, into component, arch architecture) error {
	if _, err := exec.LookPath("micromamba"); err != nil {
		return errors.New("micromamba is not on PATH: install it, then run make again")
	}
	prefix := filepath.Dir(into.bin)
	args := []string{"create", "--yes", "--prefix", prefix, "--platform", arch.conda, "--override-channels", "--channel", "conda-forge"}
	if s.standalone {
		args = append(args, "--no-deps")
	}
	for _, name := range s.packages {
		args = append(args, name+"="+s.version)
	}
	// Its progress is discarded here, because --quiet would hide its errors too.
	if err := execute(ctx, io.Discard, nil, "micromamba", args...); err != nil {
		return err
	}
	return copyCondaLicenses(prefix, s.packages[0], into.licenses)
}

// copyCondaLicenses takes the texts from the downloaded package, since conda does not install them.
func copyCondaLicenses(prefix, name, to string) error {
	records := filepath.Join(prefix, "conda-meta")
	entries, err := os.ReadDir(records)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(entries, func(entry os.DirEntry) bool { return strings.HasPrefix(entry.Name(), name+"-") })
	if i < 0 {
		return fmt.Errorf("%s has no record of %s", records, name)
	}
	data, err := os.ReadFile(filepath.Join(records, entries[i].Name()))
	if err != nil {
		return err
	}
	var record struct {
		Dir string `json:"extracted_package_dir"`
	}
	if err := json.Unmarshal(data, &record); err != nil {
		return fmt.Errorf("cannot read the record of %s: %w", name, err)
	}
	from := filepath.Join(record.Dir, "info", "licenses")
	if !disk.Exists(from) {
		return fmt.Errorf("%s has no licence texts in %s", name, from)
	}
	return os.CopyFS(to, os.DirFS(from))
}
