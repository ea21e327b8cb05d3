// Package catalog is the list of releases that an operator publishes, and the
// rules for choosing one. No release is built into a charm, so a broken one is
// withdrawn by publishing the next edition. Package fetch moves the bytes.
package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"leadline/lib/base/layout"
	"leadline/lib/base/options"
	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
	"leadline/lib/release/payload"
)

// MaxSize is the size of the longest catalog, in bytes.
const MaxSize = 4 << 20

// CodeNoRelease is a catalog with nothing for this channel, charm or architecture.
const CodeNoRelease reason.Code = "no-release"

// Component is what a release is a release of. It is a key of a payload's versions.
type Component string

// The components.
const (
	Kubernetes Component = "kubernetes"
	Etcd       Component = "etcd"
)

// ComponentOf returns the component that a charm runs.
func ComponentOf(charm string) Component {
	if charm == layout.Etcd.Charm() {
		return Etcd
	}
	return Kubernetes
}

// VersionOf returns the release that a payload holds, without a vendor's "+build".
func VersionOf(m payload.Manifest) Version {
	version, _, _ := strings.Cut(m.Versions[string(ComponentOf(m.Charm))], "+")
	return Version(version)
}

// Catalog is one edition of the list.
type Catalog struct {
	Edition  Edition   `json:"edition"`
	Releases []Release `json:"releases"`
}

// Release is the payloads of one version.
type Release struct {
	Component Component `json:"component"`
	Version   Version   `json:"version"`
	// Build counts from 1 the times that this version was published with other content.
	Build int `json:"build"`
	// MinCharm and MaxCharm, where set, bound the charm versions that may use it.
	MinCharm Version `json:"min-charm,omitempty"`
	MaxCharm Version `json:"max-charm,omitempty"`
	// Withdrawn, if set, is why it must not be chosen.
	Withdrawn string    `json:"withdrawn,omitempty"`
	Payloads  []Archive `json:"payloads"`
}

// Archive is one payload's file.
type Archive struct {
	Charm string `json:"charm"`
	Arch  string `json:"arch"`
	// ID is the payload's, by which a unit knows that it has it already.
	ID     string `json:"id"`
	SHA256 string `json:"sha256"`
	Size   int64  `json:"size"`
}

// Filename returns the archive's name beside a catalog on a web server.
func (a Archive) Filename() string { return a.SHA256 + ".tar.zst" }

// String returns the version, with the build if it is not the first: "1.34.3+2".
func (r Release) String() string {
	if r.Build > 1 {
		return fmt.Sprintf("%s+%d", r.Version, r.Build)
	}
	return string(r.Version)
}

// Archive returns the release's payload for a charm on an architecture.
func (r Release) Archive(charm, arch string) (Archive, bool) {
	i := slices.IndexFunc(r.Payloads, func(a Archive) bool { return a.Charm == charm && a.Arch == arch })
	if i < 0 {
		return Archive{}, false
	}
	return r.Payloads[i], true
}

// Has reports whether a payload is one of the release's.
func (r Release) Has(id string) bool {
	return slices.ContainsFunc(r.Payloads, func(a Archive) bool { return a.ID == id })
}

// suits takes a charm that was built from no tag for one that any release suits.
func (r Release) suits(charm Version) bool {
	return !charm.Valid() || charm.Compare(r.MinCharm) >= 0 && (r.MaxCharm == "" || charm.Compare(r.MaxCharm) <= 0)
}

func (r Release) compare(other Release) int {
	return cmp.Or(r.Version.Compare(other.Version), cmp.Compare(r.Build, other.Build))
}

var sum = regexp.MustCompile(`^[0-9a-f]{64}$`)

// Validate implements the check that stored.Decode runs.
func (r Release) Validate() error {
	if r.Component == "" || !r.Version.Valid() || r.Build < 1 {
		return fmt.Errorf("release %.30q needs a component, a whole version and a build", r.Version)
	}
	for _, bound := range []Version{r.MinCharm, r.MaxCharm} {
		if bound != "" && !bound.Valid() {
			return fmt.Errorf("release %s: %.30q is not a charm's version", r, bound)
		}
	}
	if r.MinCharm != "" && !r.suits(r.MinCharm) {
		return fmt.Errorf("release %s suits no charm: %s is above %s", r, r.MinCharm, r.MaxCharm)
	}
	for _, a := range r.Payloads {
		if first, _ := r.Archive(a.Charm, a.Arch); first != a {
			return fmt.Errorf("release %s has two payloads for %.30s on %.10s", r, a.Charm, a.Arch)
		}
		if !sum.MatchString(a.ID) || !sum.MatchString(a.SHA256) || a.Size < 1 || a.Size > payload.MaxSize {
			return fmt.Errorf("release %s: each payload needs an id, a sha256 and a size of at most %d GiB", r, payload.MaxSize>>30)
		}
	}
	return nil
}

// Validate implements the check that stored.Decode runs.
func (c Catalog) Validate() error {
	if c.Edition == 0 {
		return errors.New("it has no edition")
	}
	for _, release := range c.Releases {
		if err := release.Validate(); err != nil {
			return err
		}
	}
	return nil
}

// Parse reads a catalog. Its errors are reasons.
func Parse(data []byte) (Catalog, error) {
	if len(data) > MaxSize {
		return Catalog{}, reason.Blocked(stored.CodeMalformed, "the catalog is larger than %d MiB", MaxSize>>20)
	}
	return stored.Decode[Catalog]("the catalog", []byte(options.Text(data)))
}

// Resolve returns the newest release in a channel that suits a charm's version and is not withdrawn.
func (c Catalog) Resolve(component Component, channel Channel, charm Version) (Release, error) {
	var series []string
	var passedOver *reason.Reason
	for _, r := range slices.Backward(slices.SortedStableFunc(slices.Values(c.Releases), Release.compare)) {
		switch usable := r.Withdrawn == "" && r.suits(charm); {
		case r.Component != component:
		case usable && channel.Holds(r.Version):
			return r, nil
		case usable && Stable.Holds(r.Version):
			series = append(series, r.Version.Series())
		case passedOver != nil || !channel.Holds(r.Version):
		case r.Withdrawn != "":
			passedOver = reason.Blocked(CodeNoRelease, "%s is withdrawn (%s)", r, r.Withdrawn).WithFix("choose another channel")
		default:
			passedOver = reason.Blocked(CodeNoRelease, "catalog %s has %s, but not for charm %s", c.Edition, r, charm).WithFix("juju refresh, or choose another channel")
		}
	}
	switch {
	case passedOver != nil:
		return Release{}, passedOver
	case len(series) == 0:
		return Release{}, reason.Blocked(CodeNoRelease, "catalog %s has no release of %s", c.Edition, component).WithFix("publish one")
	}
	return Release{}, reason.Blocked(CodeNoRelease, "catalog %s has nothing in channel %s", c.Edition, channel).
		WithFix("choose from %s", strings.Join(slices.Compact(series), ", "))
}
