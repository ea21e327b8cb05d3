package matrix

import (
	"cmp"
	"strings"
)

// table is rows of equal length. It stands in for text/tabwriter, which would
// count the bytes that colour a cell as part of its width.
type table [][]cell

// cell is as wide as its text, and is drawn as painted if that is set.
type cell struct{ text, painted string }

func (t table) columnWidths() []int {
	widths := make([]int, len(t[0]))
	for _, row := range t {
		for column, c := range row {
			widths[column] = max(widths[column], len(c.text))
		}
	}
	return widths
}

func (t table) width(gap int) int {
	total := -gap
	for _, width := range t.columnWidths() {
		total += width + gap
	}
	return total
}

func (t table) draw(gap int) string {
	var text strings.Builder
	widths := t.columnWidths()
	for _, row := range t {
		padding := 0
		for column, c := range row {
			text.WriteString(strings.Repeat(" ", padding) + cmp.Or(c.painted, c.text))
			padding = widths[column] - len(c.text) + gap
		}
		text.WriteByte('\n')
	}
	return text.String()
}
