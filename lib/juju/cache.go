package juju

import (
	"bytes"
	"cmp"
	"encoding/gob"
	"errors"
	"io/fs"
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
//
// All entries are in one file, which is quick to read. Such a hook leaves a mark beside it, so
// one that goes no further costs the same among any number of units. Nothing is synced:
// the hook that follows a reboot drops it all, and what cannot be read only costs hook commands.
type Cache struct {
	Folder, Endpoint string
	// Now dates the entries that this hook makes.
	Now time.Time
}

func (c Cache) file() string  { return filepath.Join(c.Folder, "entries") }
func (c Cache) marks() string { return filepath.Join(c.Folder, "changed") }

// entry is one unit's bag. No other revision of the charm reads it, so it has no version.
type entry struct {
	Relation string
	Read     time.Time
	Content  map[string]string
	// Checked are the keys whose values have been found valid, and have their last good copy.
	Checked []string
}

// cacheState is a Cache during one hook. The zero value holds nothing.
type cacheState struct {
	Cache
	// entries is nil until the hook needs them. It lacks those of the changed units.
	entries map[UnitName]*entry
	changed []UnitName
	unsaved bool
}

// UseCache drops or marks the entries that this hook outdates, and has it use the rest.
// Every hook must call it before it reads a relation.
func (h *Hook) UseCache(c Cache) (err error) {
	if c.Endpoint == "" {
		return nil
	}
	switch ours := h.hookRelation().endpoint() == c.Endpoint; {
	case h.Event == "install", h.Event == "start", h.Event == "upgrade-charm", ours && h.BreaksRelation():
		err = os.RemoveAll(c.Folder)
	case ours && h.Remote != "":
		if err = writeUnsynced(filepath.Join(c.marks(), url.PathEscape(string(h.Remote))), nil); err != nil {
			err = errors.Join(err, os.RemoveAll(c.Folder))
		}
	}
	if err != nil {
		return err
	}
	if h.cache = (cacheState{Cache: c}); h.Event == "update-status" {
		h.cache.expire()
	}
	return nil
}

func (h *Hook) hookRelation() Relation { return Relation{ID: h.RelationID, hook: h} }

// AboutCachedUnit reports whether this is a relation hook about one of the cache's units.
func (h *Hook) AboutCachedUnit() bool {
	return h.Remote != "" && h.hookRelation().endpoint() == h.cache.Endpoint
}

// ChangedUnits returns the cache's units that have joined, changed or departed since it was last saved.
func (h *Hook) ChangedUnits() []UnitName { return h.cache.load().changed }

// CachedUnits returns how many units the cache holds.
func (h *Hook) CachedUnits() int { return len(h.cache.load().entries) }

// SaveCache keeps what this hook has read, and records that it has dealt with the ChangedUnits.
func (h *Hook) SaveCache() error {
	c := h.cache.load()
	if c.unsaved {
		var data bytes.Buffer
		if err := gob.NewEncoder(&data).Encode(c.entries); err != nil {
			return err
		}
		if err := writeUnsynced(c.file(), data.Bytes()); err != nil {
			return err
		}
	}
	if len(c.changed) == 0 {
		return nil
	}
	return os.RemoveAll(c.marks())
}

func (c *cacheState) load() *cacheState {
	if c.entries != nil || c.Endpoint == "" {
		return c
	}
	// The marks come first: an action may run beside a hook that saves.
	marks, marksErr := os.ReadDir(c.marks())
	data, _ := os.ReadFile(c.file()) // What is missing does not decode.
	c.entries = map[UnitName]*entry{}
	if marksErr != nil && !errors.Is(marksErr, fs.ErrNotExist) || gob.NewDecoder(bytes.NewReader(data)).Decode(&c.entries) != nil {
		clear(c.entries)
	}
	for _, mark := range marks {
		name, _ := url.PathUnescape(mark.Name()) // Another file names no unit.
		c.changed = append(c.changed, UnitName(name))
		c.drop(UnitName(name))
	}
	return c
}

func (c *cacheState) drop(unit UnitName) {
	delete(c.entries, unit)
	c.unsaved = true
}

// expire drops the oldest entries that are due, so that each gets its turn.
func (c *cacheState) expire() {
	age := func(unit UnitName) time.Duration { return c.Now.Sub(c.entries[unit].Read).Abs() }
	var due []UnitName
	for unit := range c.load().entries {
		if age(unit) > cacheLife {
			due = append(due, unit)
		}
	}
	slices.SortFunc(due, func(a, b UnitName) int { return cmp.Or(cmp.Compare(age(b), age(a)), cmp.Compare(a, b)) })
	for _, unit := range due[:min(len(due), mostExpired)] {
		c.drop(unit)
	}
}

func (c *cacheState) holds(b Bag) bool {
	return b.relation.endpoint() == c.Endpoint && !b.application && b != b.relation.Mine()
}

// entry returns a bag's, or nil.
func (c *cacheState) entry(b Bag) *entry {
	if c.holds(b) {
		if e := c.load().entries[UnitName(b.owner)]; e != nil && e.Relation == b.relation.ID {
			return e
		}
	}
	return nil
}

func (c *cacheState) add(b Bag, content map[string]string) {
	if c.holds(b) {
		c.load().entries[UnitName(b.owner)], c.unsaved = &entry{Relation: b.relation.ID, Read: c.Now, Content: content}, true
	}
}

// checked returns the text of a value that needs no second check.
func (c *cacheState) checked(b Bag, key string) (text string, found bool) {
	if e := c.entry(b); e != nil && slices.Contains(e.Checked, key) {
		return e.Content[key], true
	}
	return "", false
}

func (c *cacheState) noteChecked(b Bag, key string) {
	if e := c.entry(b); e != nil {
		e.Checked, c.unsaved = append(e.Checked, key), true
	}
}

func writeUnsynced(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), disk.Executable); err != nil {
		return err
	}
	return os.WriteFile(path, data, disk.Private)
}
