package juju

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// LeaveSecret makes a secret of plain fields, for the model's administrators to reveal.
// It is the application's if this unit leads, and else goes with the unit.
func (h *Hook) LeaveSecret(ctx context.Context, label string, fields map[string]string) (SecretID, error) {
	leader, err := h.IsLeader(ctx)
	if err != nil {
		return "", err
	}
	args := []string{"--label", label}
	if !leader {
		args = append(args, "--owner", "unit")
	}
	return h.writeFields(ctx, "secret-add", args, fields)
}

// RenewSecret is LeaveSecret on the leader, for a label that it may have used before. That secret then gets the new fields.
func (h *Hook) RenewSecret(ctx context.Context, label string, fields map[string]string) (SecretID, error) {
	id, err := h.secretID(ctx, label)
	if saidAny(err, "not found") {
		return h.LeaveSecret(ctx, label, fields)
	} else if err != nil {
		return "", err
	}
	_, err = h.writeFields(ctx, "secret-set", []string{string(id)}, fields)
	return id, err
}

func (h *Hook) writeFields(ctx context.Context, command string, args []string, fields map[string]string) (SecretID, error) {
	// Any user can read a command line.
	folder, err := os.MkdirTemp("", "leadline-secret-")
	if err != nil {
		return "", fmt.Errorf("cannot pass a secret to Juju: %w", err)
	}
	defer os.RemoveAll(folder)
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		file := filepath.Join(folder, name)
		if err := os.WriteFile(file, []byte(fields[name]), 0o600); err != nil {
			return "", fmt.Errorf("cannot pass a secret to Juju: %w", err)
		}
		args = append(args, name+"#file="+file)
	}
	stdout, err := h.runner.Run(ctx, Command{Name: command, Args: args})
	return SecretID(strings.TrimSpace(string(stdout))), err
}

// DiscardSecret removes the secret with a label, if this unit manages one.
func (h *Hook) DiscardSecret(ctx context.Context, label string) error {
	infos, err := query[map[string]json.RawMessage](ctx, h, "secret-info-get", "--label", label)
	if saidAny(err, "not found") {
		return nil
	}
	for id := range infos {
		err = h.do(ctx, "secret-remove", id)
	}
	return err
}
