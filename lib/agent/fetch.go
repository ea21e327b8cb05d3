package agent

import (
	"context"

	"leadline/lib/duty"
	"leadline/lib/fetch"
	"leadline/lib/layout"
)

// Fetch runs a unit's fetcher until ctx ends or there is nothing more to fetch.
func Fetch(ctx context.Context, paths layout.Paths) error {
	return fetch.Fetcher{Files: duty.FetchFiles{Paths: paths}, Wake: wakeUnit}.Run(ctx)
}
