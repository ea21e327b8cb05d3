package saboteur

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
)

func named(group string, names ...string) (damages []Damage) {
	for _, name := range names {
		damages = append(damages, Damage{Name: name, group: group, cause: func(context.Context) (Undo, error) {
			if name == "refused" {
				return nil, errors.New(name)
			}
			return nil, nil
		}})
	}
	return damages
}

func TestASeedPicksTheSameOnAnotherMachine(t *testing.T) {
	here := named("g", "kill kubelet 12", "delete veth0a1b2c3d", "delete route 10.244.1.0/24")
	there := named("g", "delete route 10.244.3.0/24", "delete vethffe01234", "kill kubelet 907")
	for seed := range 50 {
		if a, b := pick(seed, here), pick(seed, there); a != len(there)-1-b {
			t.Errorf("seed %d picks %s and %s", seed, here[a].Name, there[b].Name)
		}
	}
}

func TestALargeGroupDoesNotCrowdOutASmallOne(t *testing.T) {
	damages := named("small", "lone")
	for letter := 'g'; letter <= 'z'; letter++ {
		damages = append(damages, named("large", fmt.Sprintf("file %c", letter))...)
	}
	lone := 0
	for seed := range 200 {
		if pick(seed, damages) == 0 {
			lone++
		}
	}
	if lone < 70 || lone > 130 {
		t.Errorf("the small group got %d of 200 seeds", lone)
	}
}

func TestARefusedDamageGivesWay(t *testing.T) {
	kinds := func(names ...string) []Kind {
		return []Kind{{"things", 1, func(context.Context) ([]Damage, error) { return named("g", slices.Clone(names)...), nil }}}
	}
	for seed := range 20 {
		if damage, _, err := Strike(t.Context(), seed, kinds("refused", "done")); err != nil || damage.Name != "done" {
			t.Errorf("seed %d did %q, error %v", seed, damage.Name, err)
		}
	}
	if _, _, err := Strike(t.Context(), 0, kinds("refused")); err == nil {
		t.Error("nothing was damaged, and there is no error")
	}
}
