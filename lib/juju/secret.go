package juju

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"leadline/lib/base/disk"
	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
)

// fieldSize is the most that Juju takes in one field of a secret: 8 KiB of base64.
const fieldSize = 6 << 10

// secretField names the field that holds the nth part of a Secret's value. Most have one.
func secretField(n int) string {
	if n == 0 {
		return "value"
	}
	return fmt.Sprint("value-", n+1)
}

// CodeSecretUnavailable is a secret that Juju or its back end fails to give or to grant.
const CodeSecretUnavailable reason.Code = "secret-unavailable"

// These are the controller's own answers. A back end that is away, sealed or being drained says
// "not found" and "permission denied" too, of a revision, of itself, or amid other words.
var (
	noSuchSecret = regexp.MustCompile(`(^|: )(secret|secret with label|(secret URI for )?consumer label) "[^"]*" not found$`)
	notGranted   = regexp.MustCompile(`^permission denied$|is not allowed to read this secret$`)
)

// SecretID is a secret's URI.
type SecretID string

// Secret is the label of a typed, versioned secret that this application owns.
//
// Juju commits a secret when the hook ends, and files are written at once. So
// look one up before making it, and write its value to no file until the next
// hook. It may be granted at once.
type Secret[T any] string

// Read returns the latest value, and whether the secret exists.
func (s Secret[T]) Read(ctx context.Context, h *Hook) (value T, found bool, err error) {
	return readSecret[T](ctx, h, string(s), "--label", string(s))
}

// Create makes the secret. Only the leader may.
func (s Secret[T]) Create(ctx context.Context, h *Hook, value T) (SecretID, error) {
	stdout, err := writeSecret(ctx, h, value, "secret-add", "--label", string(s))
	return SecretID(strings.TrimSpace(string(stdout))), err
}

// Update replaces the value. Only the leader may.
func (s Secret[T]) Update(ctx context.Context, h *Hook, value T) error {
	id, err := s.ID(ctx, h)
	if err == nil {
		_, err = writeSecret(ctx, h, value, "secret-set", string(id))
	}
	return err
}

// ID returns the secret's URI. Only the leader may ask.
func (s Secret[T]) ID(ctx context.Context, h *Hook) (SecretID, error) {
	return h.secretID(ctx, string(s))
}

func (h *Hook) secretID(ctx context.Context, label string) (SecretID, error) {
	infos, err := query[map[string]json.RawMessage](ctx, h, "secret-info-get", "--label", label)
	for id := range infos {
		// As secret-add prints it: with the model, so that it holds across models too.
		return SecretID("secret://" + h.ModelUUID + "/" + strings.TrimPrefix(id, "secret:")), nil
	}
	return "", errors.Join(fmt.Errorf("cannot find secret %s", label), err)
}

// ReadGranted returns the latest value of another application's Secret, and
// whether this unit may read it yet.
func ReadGranted[T any](ctx context.Context, h *Hook, id SecretID) (value T, found bool, err error) {
	return readSecret[T](ctx, h, string(id), "--", string(id))
}

// UserSecret returns the latest fields of a secret that an operator made, or
// nil if it does not exist or was not granted to this application.
func (h *Hook) UserSecret(ctx context.Context, id SecretID) (map[string]string, error) {
	return h.secretFields(ctx, "--", string(id))
}

func (h *Hook) secretFields(ctx context.Context, selector ...string) (map[string]string, error) {
	fields, err := query[map[string]string](ctx, h, "secret-get", append([]string{"--refresh"}, selector...)...)
	failure, failed := errors.AsType[*CommandError](err)
	switch {
	case !failed:
		return fields, err
	case noSuchSecret.MatchString(failure.Stderr), selector[0] != "--label" && notGranted.MatchString(failure.Stderr):
		return nil, nil
	}
	return nil, reason.Waiting(CodeSecretUnavailable, "Juju cannot read secret %s just now: %s", selector[1], failure.Stderr).WithDetail("%v", err)
}

func readSecret[T any](ctx context.Context, h *Hook, name string, selector ...string) (value T, found bool, err error) {
	fields, err := h.secretFields(ctx, selector...)
	if err != nil || fields == nil {
		return value, false, err
	}
	var data []byte
	for n := range len(fields) {
		data = append(data, fields[secretField(n)]...)
	}
	value, err = stored.Decode[T]("secret "+name, data)
	return value, err == nil, err
}

// writeSecret passes the value in a file, since any user can read a command line.
func writeSecret[T any](ctx context.Context, h *Hook, value T, command string, args ...string) ([]byte, error) {
	data, err := stored.Encode(value)
	if err != nil {
		return nil, err
	}
	folder, err := os.MkdirTemp("", "leadline-secret-")
	if err != nil {
		return nil, fmt.Errorf("cannot pass a secret to Juju: %w", err)
	}
	defer os.RemoveAll(folder)
	for n, part := range slices.Collect(slices.Chunk(data, fieldSize)) {
		file := filepath.Join(folder, secretField(n))
		if err := os.WriteFile(file, part, disk.Private); err != nil {
			return nil, fmt.Errorf("cannot pass a secret to Juju: %w", err)
		}
		args = append(args, secretField(n)+"#file="+file)
	}
	return h.runner.Run(ctx, Command{Name: command, Args: args})
}
