package addons

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"leadline/lib/base/reason"
)

// spared is an object that has left its Set and stays, because data would go with it.
// It is never pruned later: a namespace that is empty for a moment is still in use.
type spared struct {
	ref
	UID types.UID `json:"uid"`
	// Why continues a sentence that begins with its name.
	Why string `json:"why"`
}

// command deletes it.
func (s spared) command() string {
	short := map[string]string{"Namespace": "ns", crdKind: "crd", claimKind: "pvc", volumeKind: "pv"}
	kind := cmp.Or(short[s.Kind], strings.TrimSuffix(strings.ToLower(s.Kind)+"."+s.kind().Group, "."))
	if s.Namespace == "" {
		return fmt.Sprintf("kubectl delete %s %s", kind, s.Name)
	}
	return fmt.Sprintf("kubectl -n %s delete %s %s", s.Namespace, kind, s.Name)
}

// stillSpared drops those that someone has deleted, or has made their own by taking off the annotation.
func (c *cluster) stillSpared(ctx context.Context, all []spared) []spared {
	return slices.DeleteFunc(slices.Clone(all), func(s spared) bool {
		live, _, err := c.fetch(ctx, s.ref)
		return err == nil && (live == nil || live.GetUID() != s.UID || live.GetDeletionTimestamp() != nil || live.GetAnnotations()[madeBy] != c.set)
	})
}

// Spared returns a note of what the Sets applied so far have left in place, or nil.
func (k *Keeper) Spared() error {
	var all []spared
	var lines []string
	for _, set := range slices.Sorted(maps.Keys(k.spared)) {
		for _, s := range k.spared[set] {
			all, lines = append(all, s), append(lines, fmt.Sprintf("%s %s: %s", s.ref, s.Why, s.command()))
		}
	}
	if len(all) == 0 {
		return nil
	}
	// The command names the object, and must fit in a status after the unit's own summary.
	summary := "kept an add-on that holds data"
	if len(all) > 1 {
		summary = fmt.Sprintf("kept %d add-ons that hold data", len(all))
	}
	return reason.Note(CodeKept, "%s", summary).WithFix("%s", all[0].command()).
		WithDetail("%s\nTo keep one for good, take off its annotation %s.", strings.Join(lines, "\n"), madeBy)
}
