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
	"strings"

	"leadline/lib/base/disk"
	"leadline/lib/base/reason"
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
	var none T
	value, err := unwrap[T](source, data)
	if err != nil {
		return none, err
	}
	if v, ok := any(value).(interface{ Validate() error }); ok {
		if err := v.Validate(); err != nil {
			return none, Malformed(source, err)
		}
	}
	return value, nil
}

// unwrap reads nearly all data in one pass. It takes the rest apart, to tell a newer format from a fault.
func unwrap[T any](source string, data []byte) (value T, err error) {
	var whole envelope[*T]
	if json.Unmarshal(data, &whole) == nil && whole.Format == Format && whole.Data != nil {
		return *whole.Data, nil
	}
	var outer envelope[json.RawMessage]
	switch err := json.Unmarshal(data, &outer); {
	case err != nil:
		return value, Malformed(source, err)
	case outer.Format < 1:
		return value, Malformed(source, errors.New("no format version"))
	case outer.Format > Format:
		return value, reason.Blocked(CodeFormatTooNew, "%s has format %d, this charm reads %d", source, outer.Format, Format).
			WithFix("juju refresh to a newer charm")
	}
	if err := json.Unmarshal(outer.Data, &value); err != nil {
		return value, Malformed(source, err)
	}
	return value, nil
}

// Wraps reports whether text begins as Encode's output does, in any format.
func Wraps(text string) bool { return strings.HasPrefix(text, `{"format":`) }

// TooNew reports whether err is about data from a later charm.
func TooNew(err error) bool {
	return err != nil && reason.Of(err).Code == CodeFormatTooNew
}

// Damaged reports whether err is about data that does not decode.
func Damaged(err error) bool {
	return err != nil && reason.Of(err).Code == CodeMalformed
}

// Recall is Load for a file whose content the caller can work out again: a damaged
// one counts as missing, and the next Save replaces it. A newer format is still an error.
func Recall[T any](path string) (value T, found bool, err error) {
	if value, found, err = Load[T](path); Damaged(err) {
		return value, false, nil
	}
	return value, found, err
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
	data, err := Encode(value)
	if err != nil {
		return fmt.Errorf("cannot encode %s: %w", path, err)
	}
	if disk.Holds(path, data, disk.Private) {
		return nil
	}
	if _, _, err := Load[json.RawMessage](path); TooNew(err) {
		return err
	}
	return disk.Write(path, data, disk.Private)
}

// Malformed is the reason for data that cannot be used.
func Malformed(source string, err error) error {
	return reason.Blocked(CodeMalformed, "%s is malformed (%v)", source, err).WithDetail("%v", err)
}
