// Package stored encodes what outlives a hook (files, relation data, secrets)
// as JSON that names its format version, so that a charm never misreads or
// overwrites what a newer one wrote.
package stored

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"leadline/lib/disk"
	"leadline/lib/reason"
)

// Format is the version that this build writes, and the newest that it reads.
// Adding a field that older readers may ignore does not raise it.
const Format = 1

const (
	// CodeFormatTooNew is data written by a later charm.
	CodeFormatTooNew reason.Code = "format-too-new"
	// CodeMalformed is data that does not decode.
	CodeMalformed reason.Code = "data-malformed"
)

type envelope[T any] struct {
	Format int `json:"format"`
	Data   T   `json:"data"`
}

// Encode returns value under the current format version.
func Encode[T any](value T) ([]byte, error) {
	return json.Marshal(envelope[T]{Format: Format, Data: value})
}

// Decode reverses Encode. Its errors are reasons that name source. A value
// with a Validate method must also pass it.
func Decode[T any](source string, data []byte) (T, error) {
	var value, none T
	var outer envelope[json.RawMessage]
	if err := json.Unmarshal(data, &outer); err != nil {
		return none, Malformed(source, err)
	}
	if outer.Format < 1 {
		return none, Malformed(source, errors.New("no format version"))
	}
	if outer.Format > Format {
		return none, reason.Blocked(CodeFormatTooNew, "%s has format %d, this charm reads %d", source, outer.Format, Format).
			WithFix("juju refresh to a newer charm")
	}
	if err := json.Unmarshal(outer.Data, &value); err != nil {
		return none, Malformed(source, err)
	}
	if v, ok := any(value).(interface{ Validate() error }); ok {
		if err := v.Validate(); err != nil {
			return none, Malformed(source, err)
		}
	}
	return value, nil
}

// TooNew reports whether err is about data from a later charm.
func TooNew(err error) bool {
	return err != nil && reason.Of(err).Code == CodeFormatTooNew
}

// Load reads the file at path. A missing file gives the zero value and false.
func Load[T any](path string) (value T, found bool, err error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return value, false, nil
	}
	if err != nil {
		return value, false, err
	}
	value, err = Decode[T](path, data)
	return value, err == nil, err
}

// Save writes value to a file that only root can read, unless it is there
// already. It never replaces a file of a newer format.
func Save[T any](path string, value T) error {
	if _, _, err := Load[json.RawMessage](path); TooNew(err) {
		return err
	}
	data, err := Encode(value)
	if err != nil {
		return fmt.Errorf("cannot encode %s: %w", path, err)
	}
	return disk.Write(path, data, disk.Private)
}

// Malformed is the reason for data that cannot be used.
func Malformed(source string, err error) error {
	return reason.Blocked(CodeMalformed, "%s is malformed (%v)", source, err).WithDetail("%v", err)
}
