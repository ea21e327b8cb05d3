// Package stored encodes what outlives a hook (files, relation data, secrets)
// as JSON that names its format version, so that a charm never misreads or
// overwrites what a newer one wrote. Each Go type is a format with a version of its own.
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

// Migrations bring the stored data of a T up to date: the first from version 1 to 2, the
// second from 2 to 3. A type is at version 1 until it has a method that returns them:
//
//	func (Peer) Migrations() stored.Migrations[Peer]
//
// The result names the type, so a type that embeds Peer does not share its version.
// Adding a field that older readers may ignore needs no migration.
type Migrations[T any] []func(data json.RawMessage) (json.RawMessage, error)

func migrationsOf[T any]() Migrations[T] {
	if value, ok := any(new(T)).(interface{ Migrations() Migrations[T] }); ok {
		return value.Migrations()
	}
	return nil
}

// Version is the version of T's format that this build writes, and the newest that it reads.
func Version[T any]() int { return 1 + len(migrationsOf[T]()) }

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

// Encode returns value under the current version of its format.
func Encode[T any](value T) ([]byte, error) {
	return json.Marshal(envelope[T]{Format: Version[T](), Data: value})
}

// Decode reverses Encode, and migrates data of an older version. Its errors are reasons
// that name source. A value with a Validate method must also pass it.
func Decode[T any](source string, data []byte) (T, error) {
	var none T
	value, err := DecodeValid[T](source, data)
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

// DecodeValid is Decode without the call of Validate, for data that has passed it before.
// It reads nearly all data in one pass, and takes the rest apart, to tell another version from a fault.
func DecodeValid[T any](source string, data []byte) (value T, err error) {
	version := Version[T]()
	var whole envelope[*T]
	if json.Unmarshal(data, &whole) == nil && whole.Format == version && whole.Data != nil {
		return *whole.Data, nil
	}
	var outer envelope[json.RawMessage]
	switch err := json.Unmarshal(data, &outer); {
	case err != nil:
		return value, Malformed(source, err)
	case outer.Format < 1:
		return value, Malformed(source, errors.New("no format version"))
	case outer.Format > version:
		return value, reason.Blocked(CodeFormatTooNew, "%s has format %d, this charm reads %d", source, outer.Format, version).
			WithFix("juju refresh to a newer charm")
	}
	for _, migrate := range migrationsOf[T]()[outer.Format-1:] {
		if outer.Data, err = migrate(outer.Data); err != nil {
			return value, Malformed(source, fmt.Errorf("cannot migrate from format %d: %w", outer.Format, err))
		}
		outer.Format++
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
	if _, _, err := Load[T](path); TooNew(err) {
		return err
	}
	return disk.Write(path, data, disk.Private)
}

// Malformed is the reason for data that cannot be used.
func Malformed(source string, err error) error {
	return reason.Blocked(CodeMalformed, "%s is malformed (%v)", source, err).WithDetail("%v", err)
}
