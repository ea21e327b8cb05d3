// Package saboteur lists what really exists on a lab machine or in its cluster,
// and damages one thing that a seed picks. It knows no list of faults.
package saboteur

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"regexp"
	"slices"
)

// Undo takes a damage back as far as that can be done. It leaves alone what has been repaired.
type Undo func(context.Context) error

// Damage is one way to harm one thing.
type Damage struct {
	// Name says what is done to what.
	Name string
	// About are words of which a status about this damage would have one.
	About []string

	// group holds damages that are alike. Each group is as likely as another, whatever its size.
	group string
	cause func(context.Context) (Undo, error)
}

// Kind lists the damages to one kind of thing.
type Kind struct {
	name   string
	weight uint64
	list   func(context.Context) ([]Damage, error)
}

// Strike causes the damage that the seed picks. One that the system refuses gives way to the next.
func Strike(ctx context.Context, seed int, kinds []Kind) (Damage, Undo, error) {
	const tries = 8
	kind := pickKind(seed, kinds)
	damages, err := kind.list(ctx)
	if err != nil {
		return Damage{}, nil, fmt.Errorf("cannot list %s: %w", kind.name, err)
	}
	refusals := []error{fmt.Errorf("cannot damage any of %d %s", len(damages), kind.name)}
	for try := 0; try < tries && len(damages) > 0; try++ {
		at := pick(seed, damages)
		undo, err := damages[at].cause(ctx)
		if err == nil {
			return damages[at], undo, nil
		}
		refusals = append(refusals, err)
		damages = slices.Delete(damages, at, at+1)
	}
	return Damage{}, nil, errors.Join(refusals...)
}

// Roll returns a number that only the seed and the question decide.
func Roll(seed int, question string) uint64 {
	sum := sha256.Sum256(fmt.Append(nil, seed, "/", question))
	return binary.BigEndian.Uint64(sum[:])
}

func pickKind(seed int, kinds []Kind) Kind {
	var lots []Kind
	for _, kind := range kinds {
		lots = append(lots, slices.Repeat([]Kind{kind}, int(kind.weight))...)
	}
	return lots[Roll(seed, "kind")%uint64(len(lots))]
}

// accidental matches what differs between machines and runs: ids, hashes and numbers.
var accidental = regexp.MustCompile(`[0-9a-f-]{8,}|[0-9A-Z]{16,}|([0-9a-f]{2}:){5}[0-9a-f]{2}|[0-9]+`)

// pick has each damage draw its own lot, so that a seed picks the same one on
// another machine, and when other things have come or gone.
func pick(seed int, damages []Damage) (at int) {
	var best [2]uint64
	for i, damage := range damages {
		lot := [2]uint64{Roll(seed, accidental.ReplaceAllString(damage.group, "")), Roll(seed, accidental.ReplaceAllString(damage.Name, ""))}
		if cmp.Or(cmp.Compare(lot[0], best[0]), cmp.Compare(lot[1], best[1])) > 0 {
			at, best = i, lot
		}
	}
	return at
}
