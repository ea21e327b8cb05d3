package model

import (
	"context"
	"fmt"
	"time"

	"github.com/juju/juju/api/common"
	"github.com/juju/names/v5"
)

// LogLine is one line of juju debug-log.
type LogLine struct {
	// Entity is the tag of who wrote it, such as unit-etcd-0.
	Entity  string    `json:"entity"`
	Time    time.Time `json:"time"`
	Level   string    `json:"level"`
	Module  string    `json:"module"`
	Message string    `json:"message"`
}

func (l LogLine) String() string {
	return fmt.Sprintf("%s: %s %s %s %s", l.Entity, l.Time.UTC().Format(time.DateTime), l.Level, l.Module, l.Message)
}

// Log returns the last lines that the units wrote, oldest first; with no units, those of the whole model.
func (c *Client) Log(ctx context.Context, last uint, units ...string) ([]LogLine, error) {
	request := common.DebugLogParams{Backlog: last, NoTail: true}
	for _, unit := range units {
		if !names.IsValidUnit(unit) {
			return nil, fmt.Errorf("cannot read the log of %q: that is not the name of a unit", unit)
		}
		request.IncludeEntity = append(request.IncludeEntity, names.NewUnitTag(unit).String())
	}
	lines, err := call(ctx, func() ([]LogLine, error) {
		messages, err := common.StreamDebugLog(ctx, c.api, request)
		if err != nil {
			return nil, err
		}
		var lines []LogLine
		for m := range messages {
			lines = append(lines, LogLine{Entity: m.Entity, Time: m.Timestamp, Level: m.Severity, Module: m.Module, Message: m.Message})
		}
		return lines, ctx.Err()
	})
	if err != nil {
		return nil, fmt.Errorf("cannot read the log of model %s: %w", c.model.Name, err)
	}
	return lines, nil
}
