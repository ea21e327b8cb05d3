// Package etcdschedule is the part of etcd's agent that takes the scheduled snapshots, so that
// they go on while Juju's controller is down. Hooks leave it a Schedule, and read its Outcome.
package etcdschedule

import (
	"crypto/sha256"
	"fmt"
	"time"

	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
	"leadline/lib/base/pki"
	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
	"leadline/lib/etcd/etcdbackup"
	"leadline/lib/etcd/etcddata"
)

// Schedule is all that the agent needs, since it cannot ask Juju.
type Schedule struct {
	// URL and TLS open the unit's own member.
	URL string    `json:"url"`
	TLS pki.Files `json:"tls"`
	// Dir is the etcddata.Store's.
	Dir       string               `json:"dir"`
	Interval  time.Duration        `json:"interval"`
	Retention etcdbackup.Retention `json:"retention"`
	// Remote is the zero value when snapshots are not copied.
	Remote etcdbackup.Remote `json:"remote,omitzero"`
}

func (s Schedule) store() etcddata.Store { return etcddata.Store{Dir: s.Dir} }

// Sum tells one schedule from another.
func (s Schedule) Sum() string { return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, s))) }

// Outcome is how the agent's last round came out.
type Outcome struct {
	// Of is the Sum of the schedule that it followed.
	Of string `json:"of"`
	// Next is when the agent has more to do.
	Next  time.Time      `json:"next"`
	Cause *reason.Reason `json:"cause,omitempty"`
}

// Files are where a unit's hooks and its agent leave these for each other.
type Files struct{ Paths layout.Paths }

func (f Files) schedule() string { return f.Paths.State("snapshots", "schedule.json") }
func (f Files) outcome() string  { return f.Paths.State("snapshots", "outcome.json") }

// Schedule returns the one in force, if there is one.
func (f Files) Schedule() (Schedule, bool, error) { return stored.Recall[Schedule](f.schedule()) }

// Set puts a schedule in force.
func (f Files) Set(schedule Schedule) error { return stored.Save(f.schedule(), schedule) }

// Cancel ends the scheduled snapshots. Those that were taken stay.
func (f Files) Cancel() error { return disk.Remove(f.schedule()) }

// Outcome returns the last, or the zero value.
func (f Files) Outcome() (Outcome, error) {
	outcome, _, err := stored.Recall[Outcome](f.outcome())
	return outcome, err
}
