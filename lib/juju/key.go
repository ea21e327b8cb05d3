package juju

import (
	"context"

	"leadline/lib/base/stored"
)

const sourcePrefix = "relation data of "

// Key names a typed, versioned value in relation data. Declare one as a
// constant beside its type, so that both ends share it:
//
//	const WorkerKey juju.Key[Worker] = "worker"
type Key[T any] string

// Read returns the value in a bag, and whether there is one. A value that is
// malformed or too new gives a reason that names the bag's owner.
//
// With any error comes the last good value that this unit saw there, if it saw one.
// A unit that finds its own value malformed, or a leader its application's, puts that back.
func (k Key[T]) Read(ctx context.Context, bag Bag) (value T, found bool, err error) {
	cache := &bag.relation.hook.cache
	if text, checked := cache.checked(bag, string(k)); checked {
		return k.decodeWith(stored.DecodeValid[T], bag, text)
	}
	kept := bag.lastGood(string(k))
	content, err := bag.Get(ctx)
	if err == nil {
		text := content[string(k)]
		if value, found, err = k.decode(bag, text); err == nil {
			if kept.keep(text) == nil {
				cache.noteChecked(bag, string(k))
			}
			return value, found, nil
		}
	}
	text := kept.text()
	value, found, _ = k.decode(bag, text)
	if found && stored.Damaged(err) && bag.writable(ctx) {
		err = bag.Set(ctx, map[string]string{string(k): text})
	}
	return value, found, err
}

// Recall is Read for a value of the caller's own, which it can work out again: one that
// is malformed, with no last good one, counts as missing. The next Write replaces it.
func (k Key[T]) Recall(ctx context.Context, bag Bag) (value T, found bool, err error) {
	if value, found, err = k.Read(ctx, bag); stored.Damaged(err) {
		return value, found, nil
	}
	return value, found, err
}

func (k Key[T]) decode(bag Bag, text string) (value T, found bool, err error) {
	return k.decodeWith(stored.Decode[T], bag, text)
}

func (Key[T]) decodeWith(decode func(source string, data []byte) (T, error), bag Bag, text string) (value T, found bool, err error) {
	if text == "" {
		return value, false, nil
	}
	value, err = decode(sourcePrefix+bag.owner, []byte(text))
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
	return k.replace(ctx, bag, string(data))
}

// Clear removes the value from a bag, unless it is of a newer format.
func (k Key[T]) Clear(ctx context.Context, bag Bag) error { return k.replace(ctx, bag, "") }

func (k Key[T]) replace(ctx context.Context, bag Bag, text string) error {
	content, err := bag.Get(ctx)
	if err != nil {
		return err
	}
	if old := content[string(k)]; old != text {
		if _, _, err := k.decode(bag, old); stored.TooNew(err) {
			return err
		}
		if err := bag.Set(ctx, map[string]string{string(k): text}); err != nil {
			return err
		}
	}
	_ = bag.lastGood(string(k)).keep(text)
	return nil
}

// From is a value with the unit that published it.
type From[T any] struct {
	Unit  UnitName
	Value T
}

// ReadAll returns the values of the other side's units, oldest unit first. One
// unit's bad data does not hide the rest: they come, with its last good value, beside the first error.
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
