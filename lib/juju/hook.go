package juju

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Hook is one run of a hook or an action. Juju shows a hook a fixed picture of
// the model, so each read is made once. A Hook is not safe for concurrent use.
type Hook struct {
	Env
	runner Runner
	read   map[string][]byte
	bags   map[Bag]map[string]string
	units  map[Relation][]UnitName
	cache  cacheState
	grants Grants
	// lastGood is the folder of the last good relation values, or "" if none are kept.
	lastGood string
}

// NewHook returns the hook that env describes.
func NewHook(env Env, runner Runner) *Hook {
	return &Hook{Env: env, runner: runner, read: map[string][]byte{}, bags: map[Bag]map[string]string{}, units: map[Relation][]UnitName{}}
}

// query runs a command that changes nothing, and decodes what it prints.
func query[T any](ctx context.Context, h *Hook, name string, args ...string) (T, error) {
	key := queryKey(name, args...)
	if _, seen := h.read[key]; !seen {
		stdout, err := h.ask(ctx, name, args...)
		if err != nil {
			var none T
			return none, err
		}
		h.read[key] = stdout
	}
	return decode[T](name, h.read[key])
}

// ask returns a command's answer in JSON.
func (h *Hook) ask(ctx context.Context, name string, args ...string) ([]byte, error) {
	return h.runner.Run(ctx, Command{Name: name, Args: append([]string{"--format=json"}, args...)})
}

func decode[T any](name string, stdout []byte) (value T, err error) {
	if err := json.Unmarshal(stdout, &value); err != nil {
		return value, fmt.Errorf("cannot decode the output of %s: %w", name, err)
	}
	return value, nil
}

func queryKey(name string, args ...string) string {
	return name + " " + strings.Join(args, " ")
}

// forget drops the remembered reads that a write has outdated.
func (h *Hook) forget(name string, args ...string) {
	prefix := queryKey(name, args...)
	for key := range h.read {
		if strings.HasPrefix(key, prefix) {
			delete(h.read, key)
		}
	}
}

func (h *Hook) do(ctx context.Context, name string, args ...string) error {
	_, err := h.runner.Run(ctx, Command{Name: name, Args: args})
	return err
}

// IsLeader reports whether this unit leads its application.
func (h *Hook) IsLeader(ctx context.Context) (bool, error) {
	return query[bool](ctx, h, "is-leader")
}

// Config decodes the application's options into a struct with JSON tags.
func Config[T any](ctx context.Context, h *Hook) (T, error) {
	return query[T](ctx, h, "config-get")
}

// Log writes a line to `juju debug-log`. A line that is lost harms nothing.
func (h *Hook) Log(ctx context.Context, format string, args ...any) {
	_ = h.do(ctx, "juju-log", "--log-level=INFO", "--", fmt.Sprintf(format, args...))
}

// Resource downloads a resource and returns its path, or "" if none is attached.
func (h *Hook) Resource(ctx context.Context, name string) (string, error) {
	stdout, err := h.runner.Run(ctx, Command{Name: "resource-get", Args: []string{name}})
	if saidAny(err, "not found") {
		return "", nil
	}
	return strings.TrimSpace(string(stdout)), err
}

// Storage returns the locations of the unit's attached storage of this name.
func (h *Hook) Storage(ctx context.Context, name string) ([]string, error) {
	ids, err := query[[]string](ctx, h, "storage-list", name)
	if err != nil {
		return nil, err
	}
	locations := make([]string, len(ids))
	for i, id := range ids {
		if locations[i], err = query[string](ctx, h, "storage-get", "-s", id, "location"); err != nil {
			return nil, err
		}
	}
	return locations, nil
}

// Goal is the model that the operator asked for, with units that have not joined yet.
type Goal struct {
	Units map[UnitName]GoalUnit `json:"units"`
	// Relations maps an endpoint to the applications and units behind it.
	Relations map[string]map[UnitName]GoalUnit `json:"relations"`
}

// GoalUnit is a unit's place in a Goal.
type GoalUnit struct {
	Status string `json:"status"`
}

// Dying reports whether the unit is being removed.
func (u GoalUnit) Dying() bool { return u.Status == "dying" }

// Staying returns the units of this application, and those behind some endpoints, that are not being removed.
func (g Goal) Staying(endpoints ...string) (names []UnitName) {
	all := map[UnitName]GoalUnit{}
	maps.Copy(all, g.Units)
	for _, endpoint := range endpoints {
		maps.Copy(all, g.Relations[endpoint])
	}
	for name, unit := range all {
		// The others are applications, and offers in other models.
		if string(name) == fmt.Sprint(name.Application(), "/", name.Number()) && !unit.Dying() {
			names = append(names, name)
		}
	}
	slices.SortFunc(names, UnitName.Compare)
	return names
}

// Stays reports whether a unit, of this application or a related one, is in the model and not being removed.
func (h *Hook) Stays(ctx context.Context, name UnitName) (bool, error) {
	goal, err := h.Goal(ctx)
	for _, units := range append(slices.Collect(maps.Values(goal.Relations)), goal.Units) {
		if unit, known := units[name]; known {
			return !unit.Dying(), nil
		}
	}
	return false, err
}

// Goal returns the goal state.
func (h *Hook) Goal(ctx context.Context) (Goal, error) {
	return query[Goal](ctx, h, "goal-state")
}
