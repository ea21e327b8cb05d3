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

// InstallPayload is the step that unpacks the resource and sets u.Payload.
func (u *Unit) InstallPayload(ctx context.Context) error { return u.InstallFrom(ctx, u.Attached) }

// InstallFrom sets u.Payload. An offered payload replaces the active one only
// while the unit is not in service, and after that becomes u.Candidate.
func (u *Unit) InstallFrom(ctx context.Context, offer func(context.Context) (*payload.Payload, error)) error {
	var err error
	u.Payload, err = u.Store().Current()
	damaged := stored.Damaged(err)
	if err != nil && !damaged {
		return err
	}
	offered, err := offer(ctx)
	// Unpacking the same payload again has mended its manifest.
	if damaged && err == nil {
		if u.Payload, err = u.Store().Current(); stored.Damaged(err) {
			return reason.Blocked(stored.CodeMalformed, "the manifest of the payload that runs is malformed").
				WithFix("attach that payload again").WithDetail("%v", err)
		}
	}
	switch {
	case err != nil && u.Payload != nil:
		return flags.Usable(err)
	case err != nil:
		return err
	case u.Payload != nil && u.Payload.ID == offered.ID:
		return nil
	case !u.InService():
		return u.Activate(offered)
	}
	u.Candidate = offered
	next := catalog.VersionOf(offered.Manifest)
	if err := next.CanFollow(catalog.VersionOf(u.Payload.Manifest)); err != nil {
		return reason.Note(CodeUpgradeRefused, "the new payload cannot be used: %v", err)
	}
	return reason.Note(CodeUpgradeReady, "upgrade ready: payload %s", next)
}

// Runtime is the service that runs containers, of which it has none until kubelet starts.
const Runtime = "containerd"

// InService reports whether anything has ever been started that a change of payload would disturb.
func (u *Unit) InService() bool {
	if u.Payload == nil || disk.Exists(u.serviceMark()) {
		return u.Payload != nil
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

// Activate makes a payload the one that programs start from. The one before it
// stays in the store, to go back to.
func (u *Unit) Activate(p *payload.Payload) error {
	if u.InService() && u.Payload.ID != p.ID {
		if err := stored.Save(u.previousFile(), u.Payload.ID); err != nil {
			return err
		}
	}
	if err := u.Store().Activate(p); err != nil {
		return err
	}
	u.Payload = p
	return nil
}

func (u *Unit) previousFile() string { return u.Paths.State("previous-payload.json") }

// Unpack puts an archive in the store, in place of any earlier candidate.
func (u *Unit) Unpack(ctx context.Context, archive string) (*payload.Payload, error) {
	previous, _, unknown := stored.Load[string](u.previousFile())
	if unknown != nil && !stored.Damaged(unknown) {
		return nil, unknown
	}
	p, err := u.Store().Unpack(ctx, archive)
	// Any of them may be the one to go back to, until the next upgrade says which.
	if err != nil || stored.Damaged(unknown) {
		return p, err
	}
	return p, u.Store().Prune(p.ID, previous)
}

// AttachedIfAny is Attached, with nil for a resource that is missing or empty.
func (u *Unit) AttachedIfAny(ctx context.Context) (*payload.Payload, error) {
	mark := u.resourceMemo("no-" + payload.Resource)
	if disk.Exists(mark) {
		return nil, nil
	}
	p, err := u.Attached(ctx)
	if cause := reason.Of(err); cause != nil && (cause.Code == payload.CodeMissing || cause.Code == payload.CodeEmpty) {
		return nil, disk.Write(mark, nil, disk.Private)
	}
	return p, err
}

// Attached returns the payload that the resource holds, unpacked.
func (u *Unit) Attached(ctx context.Context) (*payload.Payload, error) {
	memo := u.resourceMemo(payload.Resource)
	known, found, err := stored.Recall[attachment](memo)
	if err != nil {
		return nil, err
	}
	if found {
		if u.Payload != nil && u.Payload.ID == known.ID {
			return u.Payload, nil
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
	return p, stored.Save(memo, attachment{ID: p.ID})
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
func (u *Unit) Service(program string) supervisor.Service {
	service := supervisor.Service{Name: program, Program: u.Paths.Program(program)}
	service.Release = u.Payload.Versions[string(catalog.ComponentOf(u.Payload.Charm))]
	service.Revision = u.Payload.Sum("bin/" + program)
	return service
}

// VersionOf returns a Charm.Version: the release that a service was started
// from, which lags the active payload's while a restart waits for its turn.
func (u *Unit) VersionOf(component, service string) func() string {
	return func() string {
		if u.Payload == nil || !u.Services.Started(service) {
			return ""
		}
		return cmp.Or(u.Services.Release(service), u.Payload.Versions[component])
	}
}
