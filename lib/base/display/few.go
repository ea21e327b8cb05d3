package display

import "fmt"

// Few shortens a list of one name or more for a status.
func Few[Name ~string](names []Name) string {
	if len(names) == 1 {
		return string(names[0])
	}
	return fmt.Sprintf("%s and %d more", names[0], len(names)-1)
}
