package catalog

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"golang.org/x/mod/semver"

	"leadline/lib/base/options"
)

// Version is a release's number with no leading "v", such as "1.34.3".
type Version string

// Valid reports whether the version has all three numbers, and no build.
func (v Version) Valid() bool { return semver.Canonical("v"+string(v)) == "v"+string(v) }

// Compare orders versions by number. One that is malformed comes first.
func (v Version) Compare(other Version) int { return semver.Compare("v"+string(v), "v"+string(other)) }

// Series returns the version without its patch, such as "1.34".
func (v Version) Series() string { return strings.TrimPrefix(semver.MajorMinor("v"+string(v)), "v") }

func (v Version) numbers() (major, minor int) {
	_, _ = fmt.Sscanf(v.Series(), "%d.%d", &major, &minor) // A malformed version is 0.0.
	return major, minor
}

// Ahead returns by how many minor releases v is newer than other, and a
// negative number if it is older. Another major is further than any rule allows.
func (v Version) Ahead(other Version) int {
	const minorsInMajor = 1000
	major, minor := v.numbers()
	otherMajor, otherMinor := other.numbers()
	return (major-otherMajor)*minorsInMajor + minor - otherMinor
}

// EndOfLife returns when upstream's patches for a series of Kubernetes end: by the
// 28th of a month, and four months after those of the series before.
func (v Version) EndOfLife() time.Time {
	const monthsApart = 4
	return time.Date(2026, time.October+time.Month(monthsApart*v.Ahead("1.34")), 28, 23, 59, 59, 0, time.UTC)
}

// CanFollow returns why a program may not go from the running version to v.
func (v Version) CanFollow(running Version) error {
	major, minor := running.numbers()
	switch ahead := v.Ahead(running); {
	case !v.Valid():
		return fmt.Errorf("%q is not a version", v)
	case ahead < 0:
		return fmt.Errorf("%s is a lower minor release than %s", v, running)
	case ahead > 1:
		return fmt.Errorf("going from %s to %s skips %d.%d", running, v, major, minor+1)
	}
	return nil
}

// Channel is a choice of releases: "stable", a series such as "1.34", or one version.
type Channel string

// Stable follows the newest release.
const Stable Channel = "stable"

var track = regexp.MustCompile(`^v?(\d{1,3})\.(\d{1,3})(\.\d{1,4}(?:-[0-9a-z.]+)?)?$`)

// ParseChannel reads a channel as people type it.
func ParseChannel(text string) (Channel, error) {
	name, risk, _ := strings.Cut(strings.ToLower(options.Trim(text)), "/")
	if risk != "" && risk != "stable" {
		return "", fmt.Errorf("%.30q: the only risk level is stable", text)
	}
	if name == "" || name == "stable" || name == "latest" {
		return Stable, nil
	}
	parts := track.FindStringSubmatch(name)
	if parts == nil {
		return "", fmt.Errorf("%.30q is not of the form 1.34, 1.34.3 or stable", text)
	}
	major, _ := strconv.Atoi(parts[1]) // The pattern allows only digits.
	minor, _ := strconv.Atoi(parts[2])
	channel := fmt.Sprintf("%d.%d%s", major, minor, parts[3])
	switch {
	case major == 1 && minor > 1 && minor < 10 && parts[3] == "":
		return "", fmt.Errorf(`YAML reads %[1]s0 as %[1]s: write "%[1]s0" in quotes`, channel)
	case parts[3] != "" && !Version(channel).Valid():
		return "", errors.New(channel + " is not a version")
	}
	return Channel(channel), nil
}

// Holds reports whether a version is in the channel. A pre-release is only in
// the channel that names it.
func (c Channel) Holds(v Version) bool {
	return Version(c) == v || semver.Prerelease("v"+string(v)) == "" && (c == Stable || string(c) == v.Series())
}
