package display

import (
	"encoding/json"
	"regexp"
	"strings"
	"unicode"
)

// Redaction goes by shape and by label, and takes too much when in doubt.

// Redacted stands where something was taken out.
const Redacted = "[redacted]"

const (
	// label is a name that ends in a word for a secret, and the sign that follows
	// it. Names such as token-auth-file only say where one is kept.
	label = `(?i:[\w.-]*(?:password|passwd|passphrase|secret|token|credentials?|authorization|` +
		`(?:api|access|secret|private|probe|signing|encryption|client)[-_]?key(?:[-_]?(?:data|id))?)` +
		`\\*["']?[ \t]*[:=][ \t]*)`
	quoted = `\\+"(?:[^\\\n]|\\+[^"\\\n])*\\+"|"(?:[^"\\\n]|\\.)*"|'[^'\n]*'`
)

var (
	// A key that was cut short has no end, and takes the rest of its line. Lines
	// of it that follow are caught as random words.
	privateKey = regexp.MustCompile(`-----BEGIN [A-Z ]*PRIVATE KEY-----(?:(?s:.*?)-----END [A-Z ]*PRIVATE KEY-----|.*)`)
	shapes     = regexp.MustCompile(strings.Join([]string{
		`LS0tLS1CRUdJT[\w+/=]*`,         // PEM in base64, as in a kubeconfig
		`\beyJ[\w-]+\.[\w-]+\.[\w-]*`,   // a JSON web token
		`\bAGE-SECRET-KEY-\w+`,          // an age identity
		`\b(?:AKIA|ASIA)[A-Z0-9]{16}\b`, // an AWS access key
		`\b[a-z0-9]{6}\.[a-z0-9]{16}\b`, // a Kubernetes bootstrap token
	}, "|"))
	// Each of these keeps its first group.
	scheme    = regexp.MustCompile(`\b((?:Bearer|Basic) )[\w.~+/=-]{8,}`)
	userInfo  = regexp.MustCompile(`(://)[^\s/"]+@`)
	wholeLine = regexp.MustCompile(`(?m)^([ \t-]*` + label + `)(?:[|>][+-]?\r?(?:\n[ \t]+.*)+|\S.*)`)
	inline    = regexp.MustCompile(`(` + label + `)(?:` + quoted + `|\S+)`)

	// secretURI names a Juju secret, and gives nothing away.
	secretURI  = regexp.MustCompile(`^secret:(?://[0-9a-f-]{36}/)?[0-9a-v]{20}\W*$`)
	base64Word = regexp.MustCompile(`[A-Za-z0-9+/]{40,}={0,2}`)
	jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
)

// Redact returns text with a Redacted in the place of each secret.
func Redact(text string) string {
	text = privateKey.ReplaceAllString(text, Redacted)
	text = shapes.ReplaceAllString(text, Redacted)
	text = scheme.ReplaceAllString(text, "${1}"+Redacted)
	text = userInfo.ReplaceAllString(text, "${1}"+Redacted+"@")
	text = wholeLine.ReplaceAllString(text, "${1}"+Redacted)
	text = inline.ReplaceAllStringFunc(text, func(match string) string {
		if secretURI.MatchString(match) {
			return match
		}
		return inline.ReplaceAllString(match, "${1}"+Redacted)
	})
	return base64Word.ReplaceAllStringFunc(text, func(word string) string {
		if looksRandom(word) {
			return Redacted
		}
		return word
	})
}

// looksRandom tells base64 from a path or a checksum, which have few capitals or none.
func looksRandom(word string) bool {
	capitals := 0
	for _, letter := range word {
		if unicode.IsUpper(letter) {
			capitals++
		}
	}
	return capitals*5 >= len(word)
}

// RedactJSON applies Text to each string in a document, which stays valid.
func RedactJSON(document []byte) []byte {
	return jsonString.ReplaceAllFunc(document, func(literal []byte) []byte {
		var text string
		if err := json.Unmarshal(literal, &text); err != nil {
			text = Redacted
		}
		clean, _ := json.Marshal(Redact(text)) // Any string can be encoded.
		return clean
	})
}
