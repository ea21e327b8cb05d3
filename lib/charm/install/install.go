// Package install gets a unit its payload: the attached resource if there is one,
// and otherwise the release that the leader has chosen from the catalog. It
// never waits for a server: the fetcher does that, and wakes the charm.
package install

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"strings"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/disk"
	"leadline/lib/base/flags"
	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
	"leadline/lib/charm/unit"
	"leadline/lib/juju"
	"leadline/lib/release/catalog"
	"leadline/lib/release/payload"
	"leadline/lib/release/registry"
)

const (
	// CodeReading is a catalog that has not been read yet.
	CodeReading reason.Code = "catalog-reading"
	// CodeDownloading is a payload on its way.
	CodeDownloading reason.Code = "payload-downloading"
	// CodeOverridden is an attached payload that is used in place of the channel's.
	CodeOverridden reason.Code = "channel-overridden"
	// CodeWithdrawn is a running release that the catalog has withdrawn.
	CodeWithdrawn reason.Code = "release-withdrawn"
)

// installer is one run of the step.
type installer struct {
	*unit.Unit
	endpoints unit.Endpoints

	active  *payload.Payload
	awaited catalog.Version
	choice  choice
	// watching is set on the leader, whose fetcher keeps the catalog.
	watching bool
	// unrelated is set on a worker that has no masters to follow.
	unrelated bool
	download  catalog.Archive
	remarks   []*reason.Reason
}

// Step returns the step that installs the unit's payloads.
func Step(u *unit.Unit, endpoints unit.Endpoints) func(context.Context) (unit.Payloads, error) {
	return func(ctx context.Context) (unit.Payloads, error) {
		return (&installer{Unit: u, endpoints: endpoints}).install(ctx)
	}
}

// serving reports whether a change of payload would disturb anything.
func (s *installer) serving() bool { return s.active != nil && s.InService() }

func (s *installer) install(ctx context.Context) (unit.Payloads, error) {
	var unchosen error
	payloads, installed := s.Install(ctx, func(ctx context.Context, active *payload.Payload) (*payload.Payload, error) {
		s.active = active
		unchosen = s.choose(ctx)
		return s.offer(ctx)
	})
	s.active, payloads.Awaited = payloads.Active, s.awaited
	var undirected error
	if unchosen == nil || s.choice.inForce() {
		undirected = s.direct(ctx)
	}
	if !flags.Serves(installed) {
		return payloads, cmp.Or(unchosen, undirected, installed)
	}
	if cause := reason.Of(installed); cause != nil && cause.Level == reason.LevelNote {
		s.remarks, installed = slices.Insert(s.remarks, 0, cause), nil
	}
	if why := s.choice.Withdrawn[s.active.ID]; why != "" {
		s.remarks = slices.Insert(s.remarks, 0, reason.Note(CodeWithdrawn, "%s", why))
	}
	return payloads, cmp.Or(flags.Usable(cmp.Or(unchosen, undirected, installed)), s.note())
}

func (s *installer) offer(ctx context.Context) (*payload.Payload, error) {
	attached := s.Attached
	// The payload may be from the catalog of masters that are gone, which a later flag says.
	orphaned := s.unrelated && s.active != nil
	if s.choice.inForce() || orphaned {
		attached = s.AttachedIfAny
	}
	p, err := attached(ctx, s.active)
	if err != nil {
		return nil, err
	}
	if p != nil {
		channel := s.choice.Channel
		if s.choice.Source != "" || channel != "" && channel != catalog.Stable && !channel.Holds(catalog.VersionOf(p.Manifest)) {
			s.remarks = append(s.remarks, reason.Note(CodeOverridden, "the attached payload overrides channel %s", channel))
		}
		return p, nil
	}
	if orphaned {
		return s.active, nil
	}
	p, err = s.fromCatalog(ctx)
	cause := reason.Of(err)
	// The catalog's troubles hold back no unit that runs. Only an empty channel needs a person.
	if cause != nil && s.serving() && !s.Damaged(s.active.ID) && (!s.watching || cause.Code != catalog.CodeNoRelease || s.choice.Withdrawn[s.active.ID] != "") {
		return nil, cause.At(reason.LevelNote)
	}
	return p, err
}

func (s *installer) fromCatalog(ctx context.Context) (*payload.Payload, error) {
	release := s.choice.Release
	// A damaged payload is fetched again before the channel's, if they differ.
	if inUse := s.choice.InUse; !s.serving() || s.Damaged(s.active.ID) && inUse != nil && inUse.Has(s.active.ID) {
		release = cmp.Or(inUse, release)
	}
	switch {
	case release == nil && s.serving() && s.choice.Withdrawn[s.active.ID] != "":
		return s.active, nil // The withdrawal says it all.
	case release == nil:
		return nil, s.choice.Cause
	}
	archive, found := release.Archive(s.Paths.Role.Charm(), runtime.GOARCH)
	if !found {
		return nil, reason.Blocked(catalog.CodeNoRelease, "release %s has no payload for %s on %s", release, s.Paths.Role.Charm(), runtime.GOARCH).WithFix("publish one")
	}
	if p, err := s.Store().Open(archive.ID); err == nil && !s.Damaged(p.ID) {
		return p, nil
	}
	s.download = archive
	if file := s.files().Download(archive); disk.Exists(file) {
		return s.unpack(ctx, file)
	}
	s.awaited = release.Version
	if _, err := registry.ReadLogin(ctx, s.Hook, s.choice.Secret); err != nil {
		s.Retry() // No hook tells of a grant.
		return nil, err
	}
	report := s.report(s.choice.Source)
	if report.SHA256 != archive.SHA256 {
		report = agentapi.FetchReport{}
	}
	return nil, cmp.Or(report.Stalled, reason.Working(CodeDownloading, "downloading %s: %d%% of %d MB", release, report.Percent, archive.Size/1e6))
}

func (s *installer) unpack(ctx context.Context, file string) (*payload.Payload, error) {
	if s.Damaged(s.download.ID) {
		s.Retry() // The next hook goes back to the channel's release.
	}
	p, err := s.Unpack(ctx, file)
	if err != nil {
		return nil, err
	}
	if p.ID != s.download.ID {
		return nil, reason.Blocked(payload.CodeBadSum, "the catalog gives the wrong id for its payload").WithFix("publish it again")
	}
	s.download = catalog.Archive{}
	return p, nil
}

// direct keeps the fetcher running for as long as it has something to do.
func (s *installer) direct(ctx context.Context) error {
	plan := agentapi.FetchPlan{Source: s.choice.Source, Remind: s.choice.Source != "" && s.active == nil}
	if !s.watching && s.download == (catalog.Archive{}) && !plan.Remind {
		return s.StopFetching()
	}
	// A secret that cannot be read is in the status already.
	switch login, err := registry.ReadLogin(ctx, s.Hook, s.choice.Secret); {
	case err == nil:
		if plan.Login, plan.Download = login, s.download; s.watching {
			plan.Watch = s.choice.Channel
		}
	case reason.Of(err).Code == juju.CodeSecretUnavailable && disk.Exists(s.files().Plan()):
		return nil // The fetcher goes on with the login that it has.
	}
	return s.Fetch(ctx, plan)
}

func (s *installer) files() agentapi.FetchFiles { return agentapi.FetchFiles{Paths: s.Paths} }

// report returns the fetcher's, unless that is about another source.
func (s *installer) report(source catalog.Source) agentapi.FetchReport {
	if report, _, _ := stored.Load[agentapi.FetchReport](s.files().Report()); report.Source == source {
		return report
	}
	return agentapi.FetchReport{}
}

// remark notes a trouble, if there is one, with what serves in spite of it.
func (s *installer) remark(trouble *reason.Reason, instead string) {
	if trouble != nil {
		s.remarks = append(s.remarks, reason.Note(trouble.Code, "%s: %s", instead, trouble))
	}
}

// note joins the remarks under the code of the first.
func (s *installer) note() error {
	if len(s.remarks) == 0 {
		return nil
	}
	if len(s.remarks) == 1 {
		return s.remarks[0]
	}
	lines := make([]string, len(s.remarks))
	for i, remark := range s.remarks {
		lines[i] = remark.Error()
	}
	return reason.Note(s.remarks[0].Code, "%s", strings.Join(lines, "; "))
}
