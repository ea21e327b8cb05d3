package options

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// Arg is one command-line flag. A bare flag has no value, not even an empty one.
type Arg struct {
	Name  string `json:"name"`
	Value string `json:"value,omitempty"`
	Bare  bool   `json:"bare,omitempty"`
}

// Args is a command line's flags, in order.
type Args []Arg

var (
	typedName = regexp.MustCompile(`^-{0,2}[A-Za-z][\w-]*$`)
	// Only at the start of a line, where it cannot be inside a quoted value of that line.
	spacedEquals = regexp.MustCompile(`(?m)^([ \t]*[\w-]+)[ \t]+=[ \t]*`)
)

// ParseArgs reads flags written as "name=value", "--name=value", "--name value"
// or a bare name. Quotes around a value let it hold spaces; every other
// character is taken as it is.
func ParseArgs(text string) (Args, error) {
	text, err := clean(text)
	if err != nil {
		return nil, err
	}
	text = strings.TrimSpace(commentLine.ReplaceAllString(text, ""))
	words, err := splitWords(spacedEquals.ReplaceAllString(unbracket(unquote(text)), "$1="))
	if err != nil {
		return nil, err
	}
	var args Args
	var previous word
	for _, w := range words {
		name, value, assigned := strings.Cut(w.text, "=")
		switch {
		case len(args) > 0 && w.continues(args[len(args)-1], previous):
			last := &args[len(args)-1]
			if !last.Bare {
				last.Value += ","
			}
			last.Value, last.Bare = last.Value+w.text, false
		case typedName.MatchString(name):
			args = append(args, Arg{Name: flagName(name), Value: value, Bare: !assigned})
		default:
			return nil, fmt.Errorf("%s is not a flag such as name=value; quote a value with spaces", quote(w.text))
		}
		previous = w
	}
	return args, nil
}

// continues reports whether w belongs to the value of the flag before it.
func (w word) continues(last Arg, previous word) bool {
	name, _, assigned := strings.Cut(w.text, "=")
	mayBeFlag := typedName.MatchString(name)
	// A flag's name has a hyphen, as a rule; the keys inside a value have none.
	looksLikeFlag := mayBeFlag && (strings.ContainsAny(name, "-_") || name == "v") && name != "ephemeral-storage"
	switch {
	case mayBeFlag && name[0] == '-':
		return false
	case !last.Bare:
		// A space after a comma, as in "feature-gates=A=true, B=true".
		return previous.comma && (!mayBeFlag || isCollection(last.Name) && !looksLikeFlag)
	case previous.comma:
		return false
	case strings.HasPrefix(previous.text, "-"):
		return w.quoted || !assigned || !looksLikeFlag || isCollection(last.Name)
	}
	return w.quoted || !mayBeFlag || !assigned && (name == "true" || name == "false")
}

// word is a run of text between spaces, without its quotes.
type word struct {
	text   string
	quoted bool // the whole word stood in quotes
	comma  bool // a comma followed it
}

func splitWords(text string) ([]word, error) {
	var words []word
	for {
		text = strings.TrimLeftFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
		if text == "" {
			return words, nil
		}
		w, rest, err := nextWord(text)
		if err != nil {
			return nil, err
		}
		// A lone backslash continues a line that was pasted from a script.
		if w.quoted || w.text != `\` {
			words = append(words, w)
		}
		text = rest
	}
}

// nextWord takes a quote as one only where a word or its value starts, so that
// quotes inside a value stay part of it.
func nextWord(text string) (w word, rest string, err error) {
	end := strings.IndexFunc(text, unicode.IsSpace)
	if end < 0 {
		end = len(text)
	}
	if glued := strings.Index(text[:end], ",--"); glued >= 0 {
		end = glued + 1
	}
	start := 0
	if !isQuote(text[0]) {
		start = strings.IndexByte(text[:end], '=') + 1
	}
	if start == end || !isQuote(text[start]) {
		w.text, w.comma = strings.CutSuffix(text[:end], ",")
		return w, text[end:], nil
	}
	inner, rest, closed := strings.Cut(text[start+1:], text[start:start+1])
	switch {
	case !closed:
		return w, "", fmt.Errorf("the quote in %s is not closed", quote(text))
	case rest != "" && !strings.ContainsAny(rest[:1], ", \t\n"):
		return w, "", fmt.Errorf("text follows the closing quote in %s", quote(text))
	}
	return word{text: text[:start] + inner, quoted: start == 0, comma: strings.HasPrefix(rest, ",")}, rest, nil
}

func flagName(typed string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimLeft(typed, "-")), "_", "-")
}

// Merge returns the defaults in a with over applied. An override takes the place
// of every default of its name, except that the entries of list and map flags
// such as feature-gates are joined. A flag that over repeats stays repeated.
func (a Args) Merge(over Args) Args {
	var merged Args
	over = slices.Clone(over)
	for _, arg := range slices.Backward(a) {
		name := flagName(arg.Name)
		first := slices.IndexFunc(over, func(o Arg) bool { return flagName(o.Name) == name })
		switch {
		case first < 0:
			merged = append(merged, arg)
		case isCollection(name):
			over[first] = Arg{Name: name, Value: mergeEntries(arg.Value, over[first].Value)}
		}
	}
	slices.Reverse(merged)
	return append(merged, over...)
}

func isCollection(name string) bool {
	switch name {
	case "feature-gates", "runtime-config", "api-audiences", "controllers", "node-labels",
		"requestheader-allowed-names", "requestheader-username-headers", "requestheader-group-headers", "requestheader-extra-headers-prefix",
		"enable-admission-plugins", "disable-admission-plugins", "kube-reserved", "system-reserved",
		"eviction-hard", "eviction-soft", "eviction-soft-grace-period", "eviction-minimum-reclaim":
		return true
	}
	return false
}

// mergeEntries joins two comma-separated lists. An entry's key is what stands
// before "=" or "<", less the "-" that turns a controller off.
func mergeEntries(base, over string) string {
	var merged []string
	position := map[string]int{}
	for entry := range strings.SplitSeq(base+","+over, ",") {
		if entry = strings.TrimSpace(entry); entry == "" {
			continue
		}
		key := strings.TrimPrefix(entry, "-")
		if end := strings.IndexAny(key, "=<"); end >= 0 {
			key = key[:end]
		}
		if at, seen := position[key]; seen {
			merged[at] = entry
			continue
		}
		position[key] = len(merged)
		merged = append(merged, entry)
	}
	return strings.Join(merged, ",")
}

// Strings returns the flags as a program takes them: "--name=value" or "--name".
func (a Args) Strings() []string {
	out := make([]string, len(a))
	for i, arg := range a {
		out[i] = "--" + arg.Name
		if !arg.Bare {
			out[i] += "=" + arg.Value
		}
	}
	return out
}

// Get returns the last value of a flag, and whether there is one. A bare flag is "true".
func (a Args) Get(name string) (value string, found bool) {
	for _, arg := range a {
		if flagName(arg.Name) == name {
			if value, found = arg.Value, true; arg.Bare {
				value = "true"
			}
		}
	}
	return value, found
}

// Without takes out the flags that the charm owns, and names all that do not just repeat its value. Each of owned
// is a name, a name with that value as in "port=10250", or a stem with "*" for every flag that starts so.
func (a Args) Without(owned ...string) (rest Args, err error) {
	var differing []string
	for _, arg := range a {
		name := flagName(arg.Name)
		value, _ := Args{arg}.Get(name)
		switch {
		case slices.ContainsFunc(owned, func(ours string) bool { return strings.EqualFold(ours, name+"="+value) }):
		case slices.ContainsFunc(owned, func(ours string) bool { return covers(ours, name) }):
			differing = append(differing, "--"+name)
		default:
			rest = append(rest, arg)
		}
	}
	return rest, setByCharm(differing)
}

func covers(pattern, name string) bool {
	pattern, _, _ = strings.Cut(pattern, "=")
	stem, isPrefix := strings.CutSuffix(flagName(pattern), "*")
	return name == stem || isPrefix && strings.HasPrefix(name, stem)
}

func setByCharm(names []string) error {
	switch len(names) {
	case 0:
		return nil
	case 1:
		return fmt.Errorf("%s is set by the charm: leave it out", names[0])
	}
	return fmt.Errorf("leave out %s, which the charm sets otherwise", strings.Join(names, ", "))
}
