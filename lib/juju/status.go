package juju

import (
	"context"
	"encoding/json"
)

// State is the first word of a status.
type State string

// The states that a charm may set.
const (
	Active      State = "active"
	Blocked     State = "blocked"
	Waiting     State = "waiting"
	Maintenance State = "maintenance"
)

// Status is what `juju status` shows for a unit or an application.
type Status struct {
	State   State  `json:"status"`
	Message string `json:"message"`
}

// ApplicationStatus is an application's status with those of its units.
type ApplicationStatus struct {
	Status
	Units map[UnitName]Status `json:"units"`
}

// SetStatus sets the unit's status, unless it is so already.
func (h *Hook) SetStatus(ctx context.Context, status Status) error {
	current, err := query[Status](ctx, h, "status-get", "--include-data")
	if err != nil || current == status {
		return err
	}
	h.forget("status-get", "--include-data", "--application")
	if err := h.do(ctx, "status-set", "--", string(status.State), status.Message); err != nil {
		return err
	}
	// Juju repeats its first answer to status-get for the rest of the hook.
	h.read[queryKey("status-get", "--include-data")], err = json.Marshal(status)
	return err
}

// ApplicationStatus returns the application's status. Only the leader may ask.
func (h *Hook) ApplicationStatus(ctx context.Context) (ApplicationStatus, error) {
	reply, err := query[struct {
		Application ApplicationStatus `json:"application-status"`
	}](ctx, h, "status-get", "--include-data", "--application")
	return reply.Application, err
}

// SetApplicationStatus sets the application's status, unless it is so already.
// Only the leader may.
func (h *Hook) SetApplicationStatus(ctx context.Context, status Status) error {
	current, err := h.ApplicationStatus(ctx)
	if err != nil || current.Status == status {
		return err
	}
	h.forget("status-get", "--include-data", "--application")
	return h.do(ctx, "status-set", "--application", "--", string(status.State), status.Message)
}

// SetVersion sets the workload version that `juju status` shows.
func (h *Hook) SetVersion(ctx context.Context, version string) error {
	return h.do(ctx, "application-version-set", "--", version)
}
