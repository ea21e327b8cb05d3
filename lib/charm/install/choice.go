package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
	"leadline/lib/charm/unit"
	"leadline/lib/juju"
	"leadline/lib/release/catalog"
	"leadline/lib/release/registry"
)

// choiceKey is in the leader's application data, among its peers and for the workers.
const choiceKey juju.Key[choice] = "release"

// choice is what the leader has made of the catalog, once for the whole cluster.
type choice struct {
	settings
	// Release is the channel's.
	Release *catalog.Release `json:"release,omitempty"`
	// InUse is what a new unit takes, so that it fits a cluster that has yet to upgrade.
	InUse *catalog.Release `json:"in-use,omitempty"`
	// Withdrawn holds, by a payload's ID, what to tell the units that run it.
	Withdrawn map[string]string `json:"withdrawn,omitempty"`
	// Cause is why there is no Release.
	Cause *reason.Reason `json:"cause,omitempty"`
}

// inForce reports whether the operator has asked for a catalog.
func (c choice) inForce() bool { return c.Source != "" || c.Cause != nil }

// Validate implements the check that stored.Decode runs.
func (c choice) Validate() error {
	if c.inForce() && c.Release == nil && c.Cause == nil {
		return errors.New("no release, and no reason")
	}
	for _, release := range []*catalog.Release{c.Release, c.InUse} {
		if release != nil && release.Validate() != nil {
			return release.Validate()
		}
	}
	return nil
}

type rawOptions struct {
	Catalog     string        `json:"catalog"`
	Channel     string        `json:"channel"`
	Credentials juju.SecretID `json:"catalog-credentials"`
}

type settings struct {
	Source  catalog.Source  `json:"source,omitempty"`
	Channel catalog.Channel `json:"channel,omitempty"`
	Secret  juju.SecretID   `json:"secret,omitempty"`
}

func (o rawOptions) parse() (settings, error) {
	var p unit.Parser
	return settings{
		Source:  unit.Option(&p, "catalog", o.Catalog, catalog.ParseSource),
		Channel: unit.Option(&p, "channel", o.Channel, catalog.ParseChannel),
		Secret:  o.Credentials,
	}, p.Err()
}

// choose sets s.choice. With an error it is the last good one, if there is any.
func (s *installer) choose(ctx context.Context) error {
	relations, err := s.RelationsOn(ctx, s.endpoints)
	if err != nil {
		return err
	}
	if s.endpoints.Masters != "" {
		s.unrelated = len(relations.Masters) == 0
		return s.followMasters(ctx, relations.Masters)
	}
	raw, err := juju.Config[rawOptions](ctx, s.Hook)
	if err != nil {
		return err
	}
	leader, err := s.IsLeader(ctx)
	if err != nil {
		return err
	}
	var published choice
	for _, peers := range relations.Peers {
		// The leader chooses afresh in place of a malformed choice.
		if published, _, err = choiceKey.Read(ctx, peers.Ours()); err != nil && (!leader || !stored.Damaged(err)) {
			s.choice = published
			return err
		}
	}
	wanted, bad := raw.parse()
	switch {
	case bad != nil && published.Source == "" && strings.TrimSpace(raw.Catalog) != "":
		s.choice = choice{Cause: reason.Of(bad).Brief()}
	case bad != nil && published.Source != "":
		s.choice = published
	case wanted.Source == "":
		s.choice = choice{settings: settings{Channel: wanted.Channel}}
	case leader:
		s.choice = s.resolve(ctx, wanted, published)
	case published.settings == wanted:
		s.choice = published
	default:
		s.choice = choice{settings: wanted, Cause: reason.Waiting(CodeReading, "the leader has yet to read the catalog")}
	}
	if s.watching = leader && s.choice.Source != ""; !leader {
		return bad
	}
	return cmp.Or(bad, s.publish(ctx, slices.Concat(relations.Peers, relations.Workers)))
}

func (s *installer) followMasters(ctx context.Context, relations []juju.Relation) error {
	for _, relation := range relations {
		masters, err := relation.RemoteApplication(ctx)
		if err != nil {
			return err
		}
		if s.choice, _, err = choiceKey.Read(ctx, relation.Application(masters)); err != nil {
			return err
		}
		if cause := s.choice.Cause; cause != nil {
			s.choice.Cause = reason.Waiting(cause.Code, "%s has no release: %s", masters, cause.Summary).WithDetail("%v", cause)
		}
	}
	return nil
}

func (s *installer) publish(ctx context.Context, relations []juju.Relation) (err error) {
	for _, relation := range relations {
		if s.choice.inForce() {
			err = errors.Join(err, choiceKey.Write(ctx, relation.Ours(), s.choice))
		} else {
			err = errors.Join(err, choiceKey.Clear(ctx, relation.Ours()))
		}
	}
	return err
}

// resolve reads only what the fetcher has left on disk.
func (s *installer) resolve(ctx context.Context, wanted settings, published choice) choice {
	_, err := registry.ReadLogin(ctx, s.Hook, wanted.Secret)
	trouble := cmp.Or(reason.Of(err), s.report(wanted.Source).Unread)
	if err != nil {
		s.Retry() // No hook tells of a grant.
	}
	kept, _, _ := stored.Load[agentapi.KeptCatalog](s.files().Catalog())
	c := choice{settings: wanted}
	switch {
	case kept.Source == wanted.Source:
	case published.settings == wanted && published.Release != nil:
		// A new leader has no copy yet, and its predecessor's choice stands.
		s.remark(trouble, "the last choice stands")
		return published
	default:
		c.Cause = cmp.Or(trouble, reason.Working(CodeReading, "reading the catalog at %s", wanted.Source.Host()))
		return c
	}
	s.remark(trouble, fmt.Sprintf("using catalog %s", kept.Catalog.Edition))

	component, charm := catalog.ComponentOf(s.Paths.Role.Charm()), s.charmVersion()
	if release, err := kept.Catalog.Resolve(component, wanted.Channel, charm); err != nil {
		c.Cause = reason.Of(err)
	} else {
		c.Release = &release
	}
	c.Withdrawn = map[string]string{}
	for _, release := range kept.Catalog.Releases {
		for _, archive := range release.Payloads {
			if release.Withdrawn != "" && release.Component == component {
				c.Withdrawn[archive.ID] = fmt.Sprintf("%s is withdrawn (%s)", release, reason.Cut(release.Withdrawn, reason.MaxLine))
			}
		}
	}
	// A payload may have been published again since.
	for _, archive := range kept.Catalog.Archives() {
		delete(c.Withdrawn, archive.ID)
	}
	if c.InUse = published.InUse; s.serving() {
		c.InUse = s.inUse(kept.Catalog, component, charm)
	}
	return c
}

// inUse returns the release that this unit runs, or else the nearest that may be used.
func (s *installer) inUse(from catalog.Catalog, component catalog.Component, charm catalog.Version) *catalog.Release {
	for _, release := range slices.Backward(from.Releases) {
		if release.Withdrawn == "" && release.Has(s.active.ID) {
			return &release
		}
	}
	running := catalog.VersionOf(s.active.Manifest)
	for _, channel := range []catalog.Channel{catalog.Channel(running), catalog.Channel(running.Series())} {
		if release, err := from.Resolve(component, channel, charm); err == nil {
			return &release
		}
	}
	return nil
}

// charmVersion reads what `git describe` said when the charm was packed: "v1.2.0-3-gabc" is 1.2.0.
func (s *installer) charmVersion() catalog.Version {
	text, _ := os.ReadFile(filepath.Join(s.CharmDir, "version"))
	tag, _, _ := strings.Cut(strings.TrimSpace(string(text)), "-")
	return catalog.Version(strings.TrimPrefix(tag, "v"))
}
