package juju

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"time"

	"leadline/lib/base/disk"
)

const (
	// cacheLife is the age at which an entry is due to be read anew, in case a change went untold.
	cacheLife = time.Hour
	// mostExpired bounds the hook commands that one update-status spends on that.
	mostExpired = 8
)

// Cache keeps the data of the units behind one endpoint from hook to hook. Juju tells
// of each change with a relation hook that names the unit, so an entry holds until then.
type Cache struct {
	Folder, Endpoint string
	// Now dates the entries that this hook writes.
	Now time.Time
}

// UseCache drops the entries that this hook outdates, and has it use the rest.
// Every hook must call it before it reads a relation.
func (h *Hook) UseCache(c Cache) error {
	for _, path := range c.outdated(h.Env) {
		if err := os.RemoveAll(path); err != nil {
			return err
		}
	}
	h.cache = c
	return nil
}

func (c Cache) outdated(env Env) []string {
	switch {
	case env.Event == "install", env.Event == "start", env.Event == "upgrade-charm":
		return []string{c.Folder} // A loss of power may have brought deleted entries back.
	case env.Event == "update-status":
		return c.expired()
	case env.RelationID != "" && env.Remote != "":
		return []string{c.path(env.RelationID, string(env.Remote))}
	case env.RelationID != "" && env.BreaksRelation():
		return []string{filepath.Join(c.Folder, env.RelationID)}
	}
	return nil
}

// expired returns the oldest entries that are due, so that each gets its turn.
func (c Cache) expired() []string {
	ages := map[string]time.Duration{}
	paths, _ := filepath.Glob(filepath.Join(c.Folder, "*", "*")) // The pattern is well formed.
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && c.Now.Sub(info.ModTime()).Abs() > cacheLife {
			ages[path] = c.Now.Sub(info.ModTime()).Abs()
		}
	}
	due := slices.SortedFunc(maps.Keys(ages), func(a, b string) int { return cmp.Or(cmp.Compare(ages[b], ages[a]), cmp.Compare(a, b)) })
	return due[:min(len(due), mostExpired)]
}

func (c Cache) path(relationID, unit string) string {
	return filepath.Join(c.Folder, relationID, url.PathEscape(unit))
}

func (c Cache) holds(b Bag) bool {
	return b.relation.endpoint() == c.Endpoint && !b.application && b != b.relation.Mine()
}

func (c Cache) read(b Bag) (content map[string]string, found bool) {
	if !c.holds(b) {
		return nil, false
	}
	data, err := os.ReadFile(c.path(b.relation.ID, b.owner))
	found = err == nil && json.Unmarshal(data, &content) == nil
	return content, found
}

// write neither syncs nor fails: an entry that cannot be read only costs a hook command.
func (c Cache) write(b Bag, answer []byte) {
	path := c.path(b.relation.ID, b.owner)
	if c.holds(b) && os.MkdirAll(filepath.Dir(path), disk.Executable) == nil && os.WriteFile(path, answer, disk.Private) == nil {
		_ = os.Chtimes(path, c.Now, c.Now)
	}
}
