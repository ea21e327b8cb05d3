package unittest

import (
	"context"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/disk"
)

// Fetcher is a unit.Fetcher that fetches nothing: a test runs the rounds of the real one.
type Fetcher struct {
	// Starts counts how often it was started.
	Starts int
	// Alive is cleared to play a reboot.
	Alive bool

	unit *Unit
}

// Running implements unit.Fetcher.
func (f *Fetcher) Running(context.Context) bool {
	return f.Alive && disk.Exists(agentapi.FetchFiles{Paths: f.unit.Paths}.Plan())
}

// Start implements unit.Fetcher.
func (f *Fetcher) Start(context.Context) error {
	f.Starts++
	f.Alive = true
	f.unit.Effect("start the fetcher")
	return nil
}
