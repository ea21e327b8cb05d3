package registry

import (
	"encoding/base64"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
)

// authConfig is a part of containerd's configuration. containerd gives the login only in answer to a challenge from
// this very host and port. A header in hosts.toml would go with every request, and to the token service of any host
// that the registry redirects to. The setting is deprecated, with nothing yet in its place: 2.4 says that 2.7 drops it.
const authConfig = `version = 3

[plugins.'io.containerd.cri.v1.images'.registry.configs.%q.auth]
auth = %q
`

const authSuffix = ".toml"

func authFile(paths layout.Paths, host string) string {
	return paths.Config("registries", host+authSuffix)
}

// AuthPattern matches the files with the logins, for the imports of containerd's configuration.
func AuthPattern(paths layout.Paths) string { return authFile(paths, "*") }

// AuthFiles returns the files with the logins. containerd reads them only when it starts.
func AuthFiles(paths layout.Paths) []string {
	files, _ := filepath.Glob(AuthPattern(paths)) // The pattern is well formed.
	return files
}

func (l Login) installAuth(paths layout.Paths, host string) error {
	if l.Username == "" {
		return disk.Remove(authFile(paths, host))
	}
	auth := base64.StdEncoding.EncodeToString([]byte(l.Username + ":" + l.Password))
	return disk.Write(authFile(paths, host), fmt.Appendf(nil, authConfig, serverOf(host), auth), disk.Private)
}

func (s Set) pruneAuth(paths layout.Paths) (err error) {
	for _, file := range AuthFiles(paths) {
		if _, wanted := s[strings.TrimSuffix(filepath.Base(file), authSuffix)]; !wanted {
			err = errors.Join(err, disk.Remove(file))
		}
	}
	return err
}
