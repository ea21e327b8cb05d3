package unit

import (
	"context"
	"runtime"
	"slices"

	"leadline/lib/flags"
	"leadline/lib/payload"
	"leadline/lib/reason"
	"leadline/lib/stored"
	"leadline/lib/supervisor"
)

// CodeUpgradeReady is an attached payload that differs from the one that runs.
const CodeUpgradeReady reason.Code = "upgrade-ready"

// attachment remembers which payload the resource holds.
type attachment struct {
	ID string `json:"id"`
}

// Store returns where the unit's payloads are unpacked.
func (u *Unit) Store() payload.Store {
	return payload.Store{Dir: u.Paths.Payloads(), Charm: u.Paths.Role.Charm(), Arch: runtime.GOARCH}
}

// InstallPayload is the step that unpacks the resource and sets u.Payload. A
// new payload replaces the old one only while nothing but the agent has started.
func (u *Unit) InstallPayload(ctx context.Context) error {
	var err error
	if u.Payload, err = u.Store().Current(); err != nil {
		return err
	}
	attached, err := u.Attached(ctx)
	switch {
	case err != nil && u.Payload != nil:
		return flags.Usable(err)
	case err != nil:
		return err
	case u.Payload != nil && u.Payload.ID == attached.ID:
		return nil
	case u.Payload != nil && len(supervisor.HealthChecks(u.Paths)) > 1:
		return reason.Note(CodeUpgradeReady, "another payload is attached and not in use")
	}
	return u.Activate(attached)
}

// Activate makes a payload the one that programs start from.
func (u *Unit) Activate(p *payload.Payload) error {
	if err := u.Store().Activate(p); err != nil {
		return err
	}
	u.Payload = p
	return nil
}

// Attached returns the payload that the resource holds, unpacked.
func (u *Unit) Attached(ctx context.Context) (*payload.Payload, error) {
	memo := u.resourceMemo(payload.Resource)
	known, found, err := stored.Load[attachment](memo)
	if err != nil {
		return nil, err
	}
	if found {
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
	keep := []string{p.ID}
	if u.Payload != nil {
		keep = append(keep, u.Payload.ID)
	}
	if err := u.Store().Prune(keep...); err != nil {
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
	return u.Store().Unpack(ctx, archive)
}

// Service returns a service that runs a program of the active payload.
func (u *Unit) Service(program string) supervisor.Service {
	service := supervisor.Service{Name: program, Program: u.Paths.Program(program)}
	if i := slices.IndexFunc(u.Payload.Files, func(f payload.File) bool { return f.Path == "bin/"+program }); i >= 0 {
		service.Revision = u.Payload.Files[i].SHA256
	}
	return service
}

// VersionOf returns a Charm.Version: that of a component of the active payload,
// once its service has started.
func (u *Unit) VersionOf(component, service string) func() string {
	return func() string {
		if u.Payload == nil || !u.Services.Started(service) {
			return ""
		}
		return u.Payload.Versions[component]
	}
}
