package juju

import (
	"encoding/json"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"leadline/lib/base/disk"
	"leadline/lib/base/stored"
)

// Juju announces each change of an address with config-changed, and each change
// of a unit's data with a relation hook that names the unit. So a hook can use
// the answer that an earlier one got, until such a hook comes.

const addressMemos = "addresses"

// memo is the file that keeps one answer. The empty memo keeps nothing.
type memo string

// KeepMemos has the hook keep in a folder the machine's addresses, and the data of
// the units behind the endpoint crowd. Every hook must call it before it reads either.
func (h *Hook) KeepMemos(folder, crowd string) error {
	if outdated, found := h.outdated(); found {
		if err := os.RemoveAll(filepath.Join(folder, outdated)); err != nil {
			return err
		}
	}
	h.memos, h.crowd = folder, crowd
	return nil
}

// outdated returns the file or folder of memos that this hook brings news of.
func (h *Hook) outdated() (path string, found bool) {
	switch {
	case h.Event == "install", h.Event == "start", h.Event == "upgrade-charm":
		return ".", true // A loss of power may have brought deleted memos back.
	case h.Event == "config-changed":
		return addressMemos, true
	case h.RelationID != "" && h.Remote != "":
		return filepath.Join(h.RelationID, url.PathEscape(string(h.Remote))), true
	default:
		return h.RelationID, h.RelationID != "" && strings.HasSuffix(h.Event, "-relation-broken")
	}
}

func (h *Hook) memo(folder, name string) memo {
	if h.memos == "" {
		return ""
	}
	return memo(filepath.Join(h.memos, folder, url.PathEscape(name)))
}

func (b Bag) memo() memo {
	h := b.relation.hook
	if b.relation.endpoint() != h.crowd || b.application || b.owner == string(h.Unit) {
		return ""
	}
	return h.memo(b.relation.ID, b.owner)
}

func (m memo) read() (answer []byte, found bool) {
	if m == "" {
		return nil, false
	}
	answer, found, _ = stored.Load[json.RawMessage](string(m))
	return answer, found
}

// write neither syncs nor fails: a memo that cannot be read only costs a question.
func (m memo) write(answer json.RawMessage) {
	if m == "" {
		return
	}
	if data, err := stored.Encode(answer); err == nil && os.MkdirAll(filepath.Dir(string(m)), disk.Executable) == nil {
		_ = os.WriteFile(string(m), data, disk.Private)
	}
}
