// Package repair keeps the record of what a unit has mended. Hooks and the agent write it.
// The agent reads it, to tell of each repair and to notice one that does not last.
package repair

import (
	"crypto/rand"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
)

// CodeRecurring is a repair that does not last.
const CodeRecurring reason.Code = "repair-recurring"

// Kind is the sort of thing that was mended. It is a metric's label.
type Kind string

// The kinds.
const (
	Program Kind = "program"
	File    Kind = "file"
	Rules   Kind = "rules"
	Sysctl  Kind = "sysctl"
	Device  Kind = "device"
	Image   Kind = "image"
	Lease   Kind = "lease"
	Pod     Kind = "pod"
	Object  Kind = "object"
)

// Kinds returns them all.
func Kinds() []Kind { return []Kind{Program, File, Rules, Sysctl, Device, Image, Lease, Pod, Object} }

// Repair is one thing mended once.
type Repair struct {
	// ID is unique, and sorts by time.
	ID   string    `json:"id"`
	At   time.Time `json:"at"`
	Kind Kind      `json:"kind"`
	// Subject names the thing in a few words, the same each time: "containerd", "flannel.1".
	Subject string `json:"subject"`
	// Text says what was wrong and what was done: "containerd did not answer, and was restarted".
	Text string `json:"text"`
}

// Log is one unit's repairs since the machine booted. Each is a file, so writers need no lock.
type Log struct{ Paths layout.Paths }

func (l Log) file(id string) string { return l.Paths.Runtime("repairs", id+".json") }

// Record notes a repair that was just made. That stands even if the note cannot be written.
func (l Log) Record(kind Kind, subject, format string, args ...any) {
	r := Repair{At: time.Now(), Kind: kind, Subject: subject, Text: fmt.Sprintf(format, args...)}
	r.ID = fmt.Sprintf("%016x%.4x", r.At.UnixNano(), rand.Text())
	if err := stored.Save(l.file(r.ID), r); err != nil {
		slog.Warn("cannot record a repair", "repair", r.Text, "error", err)
	}
}

// All returns the repairs, oldest first. One that cannot be read is left out.
func (l Log) All() []Repair { return l.Except(func(string) bool { return false }) }

// Except is All without those that the caller knows, which it does not read.
func (l Log) Except(known func(id string) bool) (repairs []Repair) {
	files, _ := filepath.Glob(l.file("*")) // The pattern is well formed.
	slices.Sort(files)
	for _, file := range files {
		if known(strings.TrimSuffix(filepath.Base(file), ".json")) {
			continue
		}
		if r, found, _ := stored.Load[Repair](file); found {
			repairs = append(repairs, r)
		}
	}
	return repairs
}

// Drop forgets one repair.
func (l Log) Drop(id string) error { return disk.Remove(l.file(id)) }
