package juju

import (
	"context"
	"net/url"
	"os"
	"path/filepath"
	"strings"
)

// lastGood is the file with a copy of one relation value, which stands in while
// the value itself cannot be read. The empty lastGood keeps nothing.
type lastGood string

// KeepLastGood has the hook keep in a folder a copy of each Key that it reads or
// writes, for as long as the value's owner is in the relation.
func (h *Hook) KeepLastGood(folder string) {
	h.lastGood = folder
	// What stays behind is never read again, since Juju reuses neither name.
	switch {
	case h.RelationID == "":
	case h.BreaksRelation():
		_ = os.RemoveAll(filepath.Join(folder, h.RelationID))
	case strings.HasSuffix(h.Event, "-relation-departed") && h.Remote != "":
		_ = os.RemoveAll(filepath.Join(folder, h.RelationID, url.PathEscape(string(h.Remote))))
	}
}

func (b Bag) lastGood(key string) lastGood {
	folder := b.relation.hook.lastGood
	if folder == "" {
		return ""
	}
	return lastGood(filepath.Join(folder, b.relation.ID, url.PathEscape(b.owner), key))
}

func (l lastGood) text() string {
	data, _ := os.ReadFile(string(l))
	return string(data)
}

// keep's failure fails no hook: the next that reads the value tries again.
func (l lastGood) keep(text string) error {
	switch {
	case l == "" || l.text() == text:
		return nil
	case text == "":
		return os.Remove(string(l))
	}
	return writeUnsynced(string(l), []byte(text))
}

// writable reports whether the bag is this unit's to write.
func (b Bag) writable(ctx context.Context) bool {
	if b != b.relation.Ours() {
		return b == b.relation.Mine()
	}
	leader, _ := b.relation.hook.IsLeader(ctx)
	return leader
}
