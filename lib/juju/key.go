package juju

import (
	"context"

	"leadline/lib/stored"
)

const sourcePrefix = "relation data of "

// Key names a typed, versioned value in relation data. Declare one as a
// constant beside its type, so that both ends share it:
//
//	const WorkerKey juju.Key[Worker] = "worker"
type Key[T any] string

// Read returns the value in a bag, and whether there is one. A value that is
// malformed or too new gives a reason that names the bag's owner.
func (k Key[T]) Read(ctx context.Context, bag Bag) (value T, found bool, err error) {
	content, err := bag.Get(ctx)
	if err != nil || content[string(k)] == "" {
		return value, false, err
	}
	value, err = stored.Decode[T](sourcePrefix+bag.owner, []byte(content[string(k)]))
	return value, err == nil, err
}

// Malformed is the reason for a unit's value that decodes and cannot be used.
func Malformed(owner UnitName, err error) error {
	return stored.Malformed(sourcePrefix+string(owner), err)
}

// Write puts a value in a bag, unless it is there already. It never replaces
// one of a newer format.
func (k Key[T]) Write(ctx context.Context, bag Bag, value T) error {
	data, err := stored.Encode(value)
	if err != nil {
		return err
	}
	if content, err := bag.Get(ctx); err != nil || content[string(k)] == string(data) {
		return err
	}
	if _, _, err := k.Read(ctx, bag); stored.TooNew(err) {
		return err
	}
	return bag.Set(ctx, map[string]string{string(k): string(data)})
}

// Clear removes the value from a bag.
func (k Key[T]) Clear(ctx context.Context, bag Bag) error {
	return bag.Set(ctx, map[string]string{string(k): ""})
}

// From is a value with the unit that published it.
type From[T any] struct {
	Unit  UnitName
	Value T
}

// ReadAll returns the values of the other side's units, oldest unit first. One
// unit's bad data does not hide the rest: they come with the first error.
func (k Key[T]) ReadAll(ctx context.Context, relations ...Relation) ([]From[T], error) {
	var values []From[T]
	var first error
	for _, relation := range relations {
		units, err := relation.Units(ctx)
		if err != nil {
			return values, err
		}
		for _, unit := range units {
			value, found, err := k.Read(ctx, relation.Unit(unit))
			if found {
				values = append(values, From[T]{Unit: unit, Value: value})
			}
			if first == nil {
				first = err
			}
		}
	}
	return values, first
}
