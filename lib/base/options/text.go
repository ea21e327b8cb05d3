package options

import (
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Text returns a user's file as UTF-8 with Unix line ends, whichever editor or shell saved it.
func Text(data []byte) string {
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // Neither decoder fails.
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(decoded))
	// Files that were joined keep their marks, each at the start of a line.
	return strings.ReplaceAll(text, "\n\ufeff", "\n")
}

// Trim takes from around a single value the space, quotes and marks that pasting adds.
func Trim(value string) string { return strings.Trim(value, "\ufeff\u00a0\"' \t\r\n") }
