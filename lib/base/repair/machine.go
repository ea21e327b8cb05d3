package repair

import (
	"cmp"
	"path/filepath"
	"slices"

	"leadline/lib/base/layout"
	"leadline/lib/base/stored"
)

// OnMachine returns the repairs of all the machine's units that came after the one with an ID, oldest first.
func OnMachine(paths layout.Paths, after string) (repairs []Repair) {
	paths.Role = "*"
	log := Log{Paths: paths}
	files, _ := filepath.Glob(log.file("*")) // The pattern is well formed.
	for _, file := range files {
		if after != "" && filepath.Base(file) <= filepath.Base(log.file(after)) {
			continue
		}
		if r, found, _ := stored.Load[Repair](file); found {
			repairs = append(repairs, r)
		}
	}
	return slices.SortedFunc(slices.Values(repairs), func(a, b Repair) int { return cmp.Compare(a.ID, b.ID) })
}
