package juju

import (
	"context"
	"encoding/json"
	"os"
	"path"
	"path/filepath"
	"time"

	"leadline/lib/base/disk"
	"leadline/lib/base/reason"
)

const (
	// freeTries is how often a grant is tried without a pause, so that one killed hook delays nothing.
	freeTries = 2
	// grantPause is time for the hooks that end a relation to run.
	grantPause = 20 * time.Second
)

// Grants counts each try to grant a secret, where a hook that fails cannot take the count back.
//
// Juju refuses a grant on a relation that is being removed, but only once the hook has ended, and no
// hook command shows such a relation. A hook that went on trying would fail for ever, and block the removal.
type Grants struct {
	Folder string
	// Now dates a pause that this hook begins.
	Now time.Time
}

// CountGrants has the hook pause a grant that earlier hooks tried in vain.
func (h *Hook) CountGrants(g Grants) {
	h.grants = g
	if h.BreaksRelation() {
		_ = os.RemoveAll(filepath.Join(g.Folder, h.RelationID)) // What stays behind is never read again.
	}
}

// Grant lets the other side of a relation read a secret. Name the secret in the relation's data in the
// same hook, and grant none that is named there: Juju commits a grant before relation data, and
// deletes the two together with the relation. One that is made again starts with neither.
func (r Relation) Grant(ctx context.Context, id SecretID) error {
	// Juju would fail this hook at its end, and each retry of it.
	if consumes, err := r.consumes(ctx); err != nil {
		return err
	} else if consumes {
		return reason.Blocked(CodeOtherModel, "Juju grants no secret to an offer, as on relation %s", r.ID).
			WithFix("remove it, and offer %s instead", r.hook.Unit.Application())
	}
	if !r.hook.grants.allow(r.ID, id) {
		return reason.Waiting(CodeSecretUnavailable, "Juju takes no grant of a secret on relation %s, which may be ending", r.ID)
	}
	return r.hook.do(ctx, "secret-grant", string(id), "-r", r.ID)
}

// allow reports whether to try a grant now, and records that. A record that is lost only costs more tries.
func (g Grants) allow(relationID string, id SecretID) bool {
	if g.Folder == "" {
		return true
	}
	file := filepath.Join(g.Folder, relationID, path.Base(string(id)))
	var record grantRecord
	data, _ := os.ReadFile(file)
	_ = json.Unmarshal(data, &record)
	record = record.next(g.Now)
	data, _ = json.Marshal(record)
	_ = disk.Write(file, data, disk.Private)
	return record.Paused.IsZero()
}

type grantRecord struct {
	Tries  int       `json:"tries"`
	Paused time.Time `json:"paused,omitzero"`
}

// next begins a pause with the hook after the failed one, however late Juju runs that.
func (r grantRecord) next(now time.Time) grantRecord {
	switch {
	case r.Paused.IsZero() && r.Tries >= freeTries:
		r.Paused = now
	case r.Paused.IsZero(), now.Sub(r.Paused).Abs() >= grantPause:
		return grantRecord{Tries: r.Tries + 1}
	}
	return r
}
