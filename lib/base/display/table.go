// Package display prepares text for people: it lines it up, and takes secrets out.
package display

import (
	"fmt"
	"strings"
	"text/tabwriter"
)

// Table is rows of cells.
type Table [][]string

// Add appends a row.
func (t *Table) Add(cells ...string) { *t = append(*t, cells) }

// String returns a line for each row.
func (t *Table) String() string {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range *t {
		fmt.Fprintln(columns, strings.Join(row, "\t"))
	}
	_ = columns.Flush() // A strings.Builder cannot fail.
	return text.String()
}
