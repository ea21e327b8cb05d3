package registry

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"leadline/lib/base/options"
	"leadline/lib/juju"
)

const (
	// Key is in the masters' application data for the workers.
	Key juju.Key[Set] = "registries"

	// systemRegistry is where Kubernetes' own images are.
	systemRegistry = "registry.k8s.io"
	dockerHub      = "docker.io"
	// dockerHubServer is where Docker Hub's API is.
	dockerHubServer = "registry-1.docker.io"
)

// Set is the registries that need more than their name, by host.
type Set map[string]Registry

// Registry is how to reach one host.
type Registry struct {
	// Mirrors are tried first, in order. One that needs a login has an entry of its own.
	Mirrors []Mirror `json:"mirrors,omitempty"`
	// Secret holds a Login.
	Secret juju.SecretID `json:"secret,omitempty"`
	// HTTP is set for a host that has no TLS.
	HTTP bool `json:"http,omitempty"`
}

// Mirror is a URL: a scheme, a host, and perhaps the path under which the mirror keeps the images.
type Mirror string

var (
	hostPattern   = regexp.MustCompile(`^[a-z0-9]([a-z0-9.-]*[a-z0-9])?(:\d{1,5})?$`)
	mirrorPattern = regexp.MustCompile(`^(https?)://([^/]+)((?:/[a-z0-9][a-z0-9._-]*)*)$`)
	secretPattern = regexp.MustCompile(`^secret:(//[0-9a-f-]{36}/)?[0-9a-v]{20}$`)
)

func (m Mirror) parts() (scheme, host, path string) {
	parts := mirrorPattern.FindStringSubmatch(string(m))
	if parts == nil {
		return "", "", ""
	}
	return parts[1], parts[2], parts[3]
}

func isHost(text string) bool {
	const longest = 208 // It is part of a file's name.
	return len(text) <= longest && hostPattern.MatchString(text)
}

// Validate implements the check that stored.Decode runs. What passes is safe in
// a file's name and between TOML's quotes.
func (s Set) Validate() error {
	for _, host := range slices.Sorted(maps.Keys(s)) {
		if !isHost(host) {
			return notHost(host)
		}
		for _, mirror := range s[host].Mirrors {
			if _, at, _ := mirror.parts(); !isHost(at) {
				return notHost(string(mirror))
			}
		}
	}
	return nil
}

func notHost(text string) error {
	if strings.Contains(text, "@") {
		return errors.New("a user and a password belong in a secret, not in an address")
	}
	return fmt.Errorf("%.50q is not a registry's address", text)
}

// Parse reads the options registries and image-registry. Its errors name the option.
func Parse(registries, imageRegistry string) (Set, error) {
	set, err := parseSet(registries)
	if err != nil {
		return nil, options.Invalid("registries", err)
	}
	mirrors, err := options.List(imageRegistry)
	if len(mirrors) > 0 {
		system := set[systemRegistry]
		for _, mirror := range slices.Backward(mirrors) {
			system.Mirrors = slices.Insert(system.Mirrors, 0, set.mirror(mirror))
		}
		set[systemRegistry] = system
		err = set.Validate()
	}
	if err != nil {
		return nil, options.Invalid("image-registry", err)
	}
	return set, nil
}

func parseSet(text string) (Set, error) {
	document, err := options.YAML(text)
	if err != nil {
		return nil, err
	}
	var typed Set
	if err := document.Check(&typed); err != nil {
		return nil, err
	}
	set := Set{}
	for _, key := range slices.Sorted(maps.Keys(typed)) {
		entry := typed[key]
		host, plain := strings.CutPrefix(strings.TrimPrefix(tidy(key), "https://"), "http://")
		host = entryOf(host)
		if _, twice := set[host]; twice {
			return nil, fmt.Errorf("%.50q is given twice", host)
		}
		if entry.HTTP = entry.HTTP || plain; entry.Secret != "" {
			entry.Secret = juju.SecretID("secret:" + strings.TrimPrefix(tidy(string(entry.Secret)), "secret:"))
			if !secretPattern.MatchString(string(entry.Secret)) {
				return nil, fmt.Errorf("the secret of %.30q is not a URI that juju add-secret printed", host)
			}
		}
		set[host] = entry
	}
	for _, entry := range set {
		for i, mirror := range entry.Mirrors {
			entry.Mirrors[i] = set.mirror(string(mirror))
		}
	}
	return set, set.Validate()
}

// mirror gives an address with no scheme that of its host's entry.
func (s Set) mirror(text string) Mirror {
	text = strings.TrimSuffix(tidy(text), "/v2")
	if host, _, _ := strings.Cut(text, "/"); !strings.Contains(text, "://") {
		text = s.scheme(host) + "://" + text
	}
	return Mirror(text)
}

func (s Set) scheme(host string) string {
	if s[host].HTTP {
		return "http"
	}
	return "https"
}

// entryOf returns a host's key in a Set. Docker Hub has several names.
func entryOf(host string) string {
	if host == "index.docker.io" || host == dockerHubServer {
		return dockerHub
	}
	return host
}

// serverOf returns where a host serves the registry's API.
func serverOf(host string) string {
	if entryOf(host) == dockerHub {
		return dockerHubServer
	}
	return host
}

func tidy(text string) string {
	return strings.TrimRight(strings.ToLower(strings.TrimSpace(text)), "/")
}
