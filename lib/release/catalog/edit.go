package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"leadline/lib/base/options"
)

// With returns the catalog with a release's payloads in it. Payloads for a new
// charm or architecture join the version's latest build. Other content for a
// known one, or any after a withdrawal, makes the next build. That takes over
// the rest of the payloads from the latest build that is not withdrawn.
func (c Catalog) With(release Release) (Catalog, error) {
	c.Releases = slices.Clone(c.Releases)
	latest := -1
	// A withdrawn release's files are no longer kept.
	var standing Release
	for i, r := range c.Releases {
		if r.Component != release.Component || r.Version != release.Version {
			continue
		}
		if latest < 0 || r.Build > c.Releases[latest].Build {
			latest = i
		}
		if r.Withdrawn == "" && r.Build > standing.Build {
			standing = r
		}
	}
	if release.Build = 1; latest < 0 {
		c.Releases = append(c.Releases, release)
		return c, release.Validate()
	}
	old := c.Releases[latest]
	release.MinCharm, release.MaxCharm = cmp.Or(release.MinCharm, old.MinCharm), cmp.Or(release.MaxCharm, old.MaxCharm)
	differs := slices.ContainsFunc(release.Payloads, func(a Archive) bool {
		known, found := old.Archive(a.Charm, a.Arch)
		return found && known.ID != a.ID
	})
	given := release
	release.Payloads = nil
	for _, a := range standing.Payloads {
		if again, found := given.Archive(a.Charm, a.Arch); !found || again.ID == a.ID {
			release.Payloads = append(release.Payloads, a)
		}
	}
	for _, a := range given.Payloads {
		if !release.Has(a.ID) {
			release.Payloads = append(release.Payloads, a)
		}
	}
	if differs || old.Withdrawn != "" {
		release.Build = old.Build + 1
		c.Releases = append(c.Releases, release)
	} else {
		release.Build = old.Build
		c.Releases[latest] = release
	}
	return c, release.Validate()
}

// Without returns the catalog with a release withdrawn. A version names all of
// its builds, and "1.34.3+2" one of them.
func (c Catalog) Without(name, why string) (Catalog, error) {
	if why = strings.TrimSpace(why); why == "" {
		return c, errors.New("a withdrawal needs its reason, which clusters show in their status")
	}
	name = strings.TrimPrefix(strings.ToLower(options.Trim(name)), "v")
	c.Releases = slices.Clone(c.Releases)
	found := false
	for i, r := range c.Releases {
		if name == string(r.Version) || name == fmt.Sprintf("%s+%d", r.Version, r.Build) {
			c.Releases[i].Withdrawn, found = why, true
		}
	}
	if !found {
		return c, fmt.Errorf("the catalog has no release %q", name)
	}
	return c, nil
}

// Archives returns the files of the releases that may still be chosen, each once.
func (c Catalog) Archives() []Archive {
	var archives []Archive
	for _, r := range c.Releases {
		for _, a := range r.Payloads {
			if r.Withdrawn == "" && !slices.Contains(archives, a) {
				archives = append(archives, a)
			}
		}
	}
	return archives
}
