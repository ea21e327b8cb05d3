// Package options reads the values of charm options as people type them.
//
// A parser's error quotes the bad part and leaves out the option's name, which
// Invalid adds. Every result survives a round trip through JSON, so the last
// good settings can be stored.
package options

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"leadline/lib/base/reason"
)

// MaxSize is the size of the longest value that is read, in bytes.
const MaxSize = 64 << 10

// CodeInvalid means that an option's value cannot be understood or is not allowed.
const CodeInvalid reason.Code = "option-invalid"

// Invalid returns the reason that blocks a unit for a bad value.
func Invalid(option string, err error) *reason.Reason {
	return reason.Blocked(CodeInvalid, "option %s: %v", option, err).WithDetail("%v", err)
}

// List splits text at white space and commas. It also reads a list written the
// YAML way, as ["a", "b"] or with a dash before each item.
func List(text string) ([]string, error) {
	text, err := clean(text)
	if err != nil {
		return nil, err
	}
	text = unbracket(unquote(strings.TrimSpace(text)))
	var items []string
	for item := range strings.FieldsFuncSeq(text, isSeparator) {
		if item = unquote(item); item != "" && item != "-" {
			items = append(items, item)
		}
	}
	return items, nil
}

func isSeparator(r rune) bool {
	return r == ',' || r == ';' || unicode.IsSpace(r)
}

// clean takes out what editors add, and refuses what is not text.
func clean(text string) (string, error) {
	if len(text) > MaxSize {
		return "", fmt.Errorf("%d bytes is over the limit of %d", len(text), MaxSize)
	}
	if !utf8.ValidString(text) {
		return "", errors.New("the value is not UTF-8 text")
	}
	text = strings.NewReplacer("\ufeff", "", "\u200b", "", "\u00a0", " ").Replace(Text([]byte(text)))
	for at, r := range text {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return "", fmt.Errorf("line %d: control character %U", 1+strings.Count(text[:at], "\n"), r)
		}
	}
	return text, nil
}

// unquote removes a pair of quotes that encloses all of text.
func unquote(text string) string {
	if text == "" || !isQuote(text[0]) {
		return text
	}
	if inner, rest, closed := strings.Cut(text[1:], text[:1]); closed && rest == "" {
		return inner
	}
	return text
}

// unbracket removes the brackets of a list that is written the YAML way.
func unbracket(text string) string {
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		return text[1 : len(text)-1]
	}
	return text
}

func isQuote(c byte) bool {
	return c == '"' || c == '\''
}

// quote shows a part of a value, short enough to leave room in a status.
func quote(part string) string {
	return strconv.Quote(reason.Cut(part, 44))
}
