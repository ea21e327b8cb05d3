package agentapi

import (
	"leadline/lib/base/layout"
	"leadline/lib/base/reason"
	"leadline/lib/juju"
	"leadline/lib/release/catalog"
	"leadline/lib/release/registry"
)

// The fetcher is the agent's program in a process of its own, since a unit's
// first download brings the Pebble under which the agent runs. Hooks and the
// fetcher speak through the files below, and it ends when its plan is gone.

// FetchFiles locates a unit's fetcher's files.
type FetchFiles struct{ layout.Paths }

// Folder holds all of them.
func (f FetchFiles) Folder() string { return f.State("fetch") }

// Plan holds a FetchPlan.
func (f FetchFiles) Plan() string { return f.State("fetch", "plan.json") }

// Report holds a FetchReport.
func (f FetchFiles) Report() string { return f.State("fetch", "report.json") }

// Catalog holds a KeptCatalog.
func (f FetchFiles) Catalog() string { return f.State("fetch", "catalog.json") }

// Download returns where an archive appears once it is whole and checked.
func (f FetchFiles) Download(archive catalog.Archive) string {
	return f.State("fetch", archive.Filename())
}

// FetchPlan is what the fetcher is to do.
type FetchPlan struct {
	Unit juju.UnitName `json:"unit"`
	// Revision identifies the program that is to carry it out.
	Revision string         `json:"revision"`
	Source   catalog.Source `json:"source"`
	Login    registry.Login `json:"login,omitzero"`
	Proxy    juju.Proxy     `json:"proxy,omitzero"`
	// Watch, if set, has the catalog kept up to date. A new channel has it read at once.
	Watch    catalog.Channel `json:"watch,omitempty"`
	Download catalog.Archive `json:"download,omitzero"`
	// Remind has the charm woken every few seconds, while no agent does that.
	Remind bool `json:"remind,omitempty"`
}

// FetchReport is how the fetcher is doing. It wakes the charm whenever this changes.
type FetchReport struct {
	// Source and SHA256 say what the rest is about, since the plan may have moved on.
	Source catalog.Source `json:"source"`
	SHA256 string         `json:"sha256,omitempty"`

	Edition catalog.Edition `json:"edition,omitempty"`
	// Unread is why the newest catalog could not be read.
	Unread *reason.Reason `json:"unread,omitempty"`
	// Percent is 100 only once the download has been checked.
	Percent int `json:"percent,omitempty"`
	// Stalled is why the download has stopped for now.
	Stalled *reason.Reason `json:"stalled,omitempty"`
}

// KeptCatalog is the last good catalog.
type KeptCatalog struct {
	Source  catalog.Source  `json:"source"`
	Catalog catalog.Catalog `json:"catalog"`
}
