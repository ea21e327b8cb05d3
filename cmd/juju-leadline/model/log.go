package model

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/juju/juju/api/common"
	"github.com/juju/names/v5"
)

// Log returns the last lines that the units wrote, oldest first; with no units, those of the whole model.
func (c *Client) Log(ctx context.Context, last uint, units ...string) (string, error) {
	request := common.DebugLogParams{Backlog: last, NoTail: true}
	for _, unit := range units {
		if !names.IsValidUnit(unit) {
			return "", fmt.Errorf("cannot read the log of %q: that is not the name of a unit", unit)
		}
		request.IncludeEntity = append(request.IncludeEntity, names.NewUnitTag(unit).String())
	}
	lines, err := call(ctx, func() (string, error) {
		messages, err := common.StreamDebugLog(ctx, c.api, request)
		if err != nil {
			return "", err
		}
		var text strings.Builder
		for m := range messages {
			fmt.Fprintf(&text, "%s: %s %s %s %s\n", m.Entity, m.Timestamp.UTC().Format(time.DateTime), m.Severity, m.Module, m.Message)
		}
		return text.String(), ctx.Err()
	})
	if err != nil {
		return "", fmt.Errorf("cannot read the log of model %s: %w", c.model.Name, err)
	}
	return lines, nil
}
