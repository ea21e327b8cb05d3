package unit

import (
	"cmp"
	"context"
	"runtime"

	"leadline/lib/base/disk"
	"leadline/lib/base/flags"
	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
	"leadline/lib/machine/supervisor"
	"leadline/lib/release/catalog"
	"leadline/lib/release/payload"
)

const (
	// CodeUpgradeReady is a payload on offer that differs from the one that runs.
	CodeUpgradeReady reason.Code = "upgrade-ready"
	// CodeUpgradeRefused is one that the unit may not go to from where it is.
	CodeUpgradeRefused reason.Code = "upgrade-refused"
)

// attachment remembers which payload the resource holds.
type attachment struct {
	ID string `json:"id"`
}

// Store returns where the unit's payloads are unpacked.
func (u *Unit) Store() payload.Store {
	return payload.Store{Dir: u.Paths.Payloads(), Charm: u.Paths.Role.Charm(), Arch: runtime.GOARCH}
}

// Payloads are those that a unit has.
type Payloads struct {
	// Active is the one that programs start from.
	Active *payload.Payload
	// Candidate is another that only an upgrade may activate.
	Candidate *payload.Payload
	// Awaited is the version of a candidate that is still being downloaded.
	Awaited catalog.Version
}

// Offer returns the payload that a unit should have. Active may be nil.
type Offer func(ctx context.Context, active *payload.Payload) (*payload.Payload, error)

// Install takes up an offered payload. It replaces the active one only while
// the unit is not in service, and after that becomes the candidate.
func (u *Unit) Install(ctx context.Context, offer Offer) (Payloads, error) {
	if err := u.relink(); err != nil {
		return Payloads{}, err
	}
	active, err := u.Store().Current()
	damaged := stored.Damaged(err)
	if err != nil && !damaged {
		return Payloads{}, err
	}
	u.inspect(active)
	offered, err := offer(ctx, active)
	// Unpacking the same payload again has mended its manifest.
	if damaged && err == nil {
		if active, err = u.Store().Current(); stored.Damaged(err) {
			return Payloads{}, reason.Blocked(stored.CodeMalformed, "the manifest of the payload that runs is malformed").
				WithFix("attach that payload again").WithDetail("%v", err)
		}
	}
	switch {
	case active != nil && u.Damaged(active.ID) && err != nil:
		return Payloads{Active: active}, flags.Usable(u.unmended(active, err))
	case err != nil && active != nil:
		return Payloads{Active: active}, flags.Usable(err)
	case err != nil:
		return Payloads{}, err
	case active != nil && u.Damaged(active.ID) && active.ID == offered.ID:
		return Payloads{Active: active}, flags.Usable(u.unmended(active, payload.Missing()))
	case active != nil && active.ID == offered.ID:
		return Payloads{Active: active}, nil
	case active == nil || !u.InService():
		return Payloads{Active: offered}, u.Store().Activate(offered)
	}
	both, next := Payloads{Active: active, Candidate: offered}, catalog.VersionOf(offered.Manifest)
	if u.Damaged(active.ID) {
		return both, flags.Usable(u.unmended(active, nil))
	}
	if err := next.CanFollow(catalog.VersionOf(active.Manifest)); err != nil {
		return both, reason.Note(CodeUpgradeRefused, "the new payload cannot be used: %v", err)
	}
	return both, reason.Note(CodeUpgradeReady, "upgrade ready: payload %s", next)
}

// Runtime is the service that runs containers, of which it has none until kubelet starts.
const Runtime = "containerd"

// InService reports whether anything has ever been started that a change of payload would disturb.
func (u *Unit) InService() bool {
	if disk.Exists(u.serviceMark()) {
		return true
	}
	services := supervisor.HealthChecks(u.Paths)
	delete(services, u.agentName())
	delete(services, Runtime)
	return len(services) > 0
}

// serviceMark keeps a unit in service while its program is stopped, as for a restore.
func (u *Unit) serviceMark() string { return u.Paths.State("in-service") }

func (u *Unit) markService() error {
	if !u.InService() {
		return nil
	}
	return disk.Write(u.serviceMark(), nil, disk.Private)
}

// Switch makes another payload the active one. The one before it stays in the store, to go back to.
func (u *Unit) Switch(from, to *payload.Payload) error {
	if u.InService() {
		if err := stored.Save(u.previousFile(), from.ID); err != nil {
			return err
		}
	}
	return u.Store().Activate(to)
}

func (u *Unit) previousFile() string { return u.Paths.State("previous-payload.json") }

// Unpack puts an archive in the store, in place of any earlier candidate.
func (u *Unit) Unpack(ctx context.Context, archive string) (*payload.Payload, error) {
	previous, _, unknown := stored.Load[string](u.previousFile())
	if unknown != nil && !stored.Damaged(unknown) {
		return nil, unknown
	}
	p, err := u.Store().Unpack(ctx, archive)
	if err == nil && u.Damaged(p.ID) {
		u.damage = damage{}
		return p, nil // It is the active one, so a candidate keeps its place.
	}
	// Any of them may be the one to go back to, until the next upgrade says which.
	if err != nil || stored.Damaged(unknown) {
		return p, err
	}
	return p, u.Store().Prune(p.ID, previous)
}

// AttachedIfAny is Attached, with nil for a resource that is missing or empty.
func (u *Unit) AttachedIfAny(ctx context.Context, active *payload.Payload) (*payload.Payload, error) {
	mark := u.ResourceRecord("no-" + payload.Resource)
	if disk.Exists(mark) {
		return nil, nil
	}
	p, err := u.Attached(ctx, active)
	if cause := reason.Of(err); cause != nil && (cause.Code == payload.CodeMissing || cause.Code == payload.CodeEmpty) {
		return nil, disk.Write(mark, nil, disk.Private)
	}
	return p, err
}

// Attached is the Offer of the payload that the resource holds, unpacked.
func (u *Unit) Attached(ctx context.Context, active *payload.Payload) (*payload.Payload, error) {
	record := u.ResourceRecord(payload.Resource)
	known, found, err := stored.Recall[attachment](record)
	if err != nil {
		return nil, err
	}
	if found && !u.Damaged(known.ID) {
		if active != nil && active.ID == known.ID {
			return active, nil
		}
		if p, err := u.Store().Open(known.ID); err == nil {
			return p, nil
		}
	}
	p, err := u.fetch(ctx)
	if err != nil {
		if cause := reason.Of(err); cause.Level == reason.LevelBlocked && cause.Fix == "" && cause.Code != payload.CodeDiskFull {
			err = cause.WithFix("juju attach-resource %s %s=FILE", u.Unit.Application(), payload.Resource)
		}
		return nil, err
	}
	return p, stored.Save(record, attachment{ID: p.ID})
}

func (u *Unit) fetch(ctx context.Context) (*payload.Payload, error) {
	archive, err := u.Resource(ctx, payload.Resource)
	if err != nil {
		return nil, err
	}
	if archive == "" {
		return nil, payload.Missing()
	}
	return u.Unpack(ctx, archive)
}

// Service returns a service that runs a program of the active payload.
func (u *Unit) Service(active *payload.Payload, program string) supervisor.Service {
	return supervisor.Service{
		Name: program, Program: u.Paths.Program(program),
		Release: active.Versions[string(catalog.ComponentOf(active.Charm))], Revision: active.Sum("bin/" + program),
	}
}

// VersionOf returns the release that a service was started from, which lags the
// active payload's while a restart waits for its turn.
func (u *Unit) VersionOf(active *payload.Payload, service string) string {
	if active == nil || !u.Services.Started(service) {
		return ""
	}
	return cmp.Or(u.Services.Release(service), u.Service(active, service).Release)
}
