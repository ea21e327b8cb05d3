package upgrade

import (
	"context"
	"fmt"
	"path"

	"leadline/lib/base/reason"
	"leadline/lib/release/catalog"
	"leadline/lib/release/payload"
)

// dryRun returns why a payload would not start on this machine with the settings in force, or "".
func (u *Upgrader) dryRun(ctx context.Context, m *memory, candidate *payload.Payload) string {
	version := catalog.VersionOf(candidate.Manifest)
	if u.Suits != nil {
		if err := u.Suits(ctx, version); err != nil {
			return reason.Of(err).Line()
		}
	}
	trial := candidate.ID + " " + u.Services.Sum()
	if m.Passed == trial {
		return ""
	}
	objection := u.Services.Objection(ctx, func(program string) string {
		if candidate.Sum(path.Join(payload.BinDir, program)) == "" {
			return ""
		}
		return candidate.Bin(program)
	})
	if objection != "" {
		return fmt.Sprintf("in %s, %s", version, objection)
	}
	m.Passed = trial
	return ""
}
