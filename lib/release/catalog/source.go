package catalog

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"strconv"
	"strings"

	"leadline/lib/base/options"
)

// Source is where a catalog is: an OCI repository such as "registry.example/leadline",
// or the HTTPS URL of a file. The empty Source is no catalog.
type Source string

// Filename is the catalog's name in a folder that a web server serves.
const Filename = "catalog.json"

var repository = regexp.MustCompile(`^[a-z0-9]([a-z0-9.-]*[a-z0-9])?(:\d{1,5})?(/[a-z0-9]+([._-]+[a-z0-9]+)*)+$`)

// ParseSource reads a source as people type it.
func ParseSource(text string) (Source, error) {
	text = options.Trim(text)
	scheme, rest, found := strings.Cut(text, "://")
	if !found {
		scheme, rest = "oci", text
	}
	switch scheme = strings.ToLower(scheme); {
	case text == "":
		return "", nil
	case scheme == "https":
		return parseURL(text)
	case scheme != "oci" && scheme != "docker":
		return "", fmt.Errorf("%.12s:// is not served: give an https:// URL or an OCI repository", scheme)
	}
	rest = strings.ToLower(strings.TrimRight(rest, "/"))
	host, name, _ := strings.Cut(rest, "/")
	switch {
	case strings.Contains(host, "@"):
		return "", errLogin
	case strings.ContainsAny(name, ":@"):
		return "", errors.New("give the repository with no tag: the highest vN is used")
	case !repository.MatchString(rest) || !strings.ContainsAny(host, ".:") || len(rest) > 255:
		return "", fmt.Errorf("%.40q is not of the form HOST/REPOSITORY, nor an https:// URL", text)
	}
	return Source(rest), nil
}

// errLogin quotes nothing, since the value holds a password.
var errLogin = errors.New("a user and a password belong in a secret, not in the address")

func parseURL(text string) (Source, error) {
	address, err := url.Parse(text)
	switch {
	case err != nil || address.Hostname() == "":
		return "", errors.New("the URL is malformed")
	case address.User != nil:
		return "", errLogin
	case address.RawQuery != "" || address.ForceQuery || address.Fragment != "":
		return "", errors.New("the URL may have no query: the payloads are found beside it")
	case path.Ext(address.Path) == "":
		address = address.JoinPath(Filename)
	}
	return Source(address.String()), nil
}

// IsURL reports whether the source is on a web server, and not in a registry.
func (s Source) IsURL() bool { return strings.HasPrefix(string(s), "https://") }

// Host returns the source's host, with its port if it names one.
func (s Source) Host() string {
	host, _, _ := strings.Cut(strings.TrimPrefix(string(s), "https://"), "/")
	return host
}

// Edition numbers the catalogs of one source from 1.
type Edition uint32

// String returns the edition's tag.
func (e Edition) String() string { return fmt.Sprintf("v%d", uint32(e)) }

// Newest returns the highest of the tags that are of the form vN, and 0 if none is.
func Newest(tags []string) Edition {
	var newest Edition
	for _, tag := range tags {
		number, err := strconv.ParseUint(strings.TrimPrefix(tag, "v"), 10, 32)
		if edition := Edition(number); err == nil && edition.String() == tag {
			newest = max(newest, edition)
		}
	}
	return newest
}
