package matrix

import "strings"

// table is rows of equal length. It stands in for text/tabwriter, which would
// count the bytes that colour a cell as part of its width.
type table [][]cell

type cell struct {
	text           string
	result, passed bool
}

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

func (t table) draw(gap int, paint Paint) string {
	var text strings.Builder
	widths := t.columnWidths()
	for _, row := range t {
		padding := 0
		for column, c := range row {
			text.WriteString(strings.Repeat(" ", padding))
			if c.result {
				text.WriteString(paint(c.text, c.passed))
			} else {
				text.WriteString(c.text)
			}
			padding = widths[column] - len(c.text) + gap
		}
		text.WriteByte('\n')
	}
	return text.String()
}
