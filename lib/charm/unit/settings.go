package unit

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"leadline/lib/base/flags"
	"leadline/lib/base/options"
	"leadline/lib/base/reason"
	"leadline/lib/base/repair"
	"leadline/lib/base/stored"
	"leadline/lib/juju"
	"leadline/lib/machine/diagnose"
	"leadline/lib/machine/host"
)

// CodeIgnoring is the reminder that ignore-checks is in force.
const CodeIgnoring reason.Code = "ignoring-checks"

// Options is a charm's options as Juju gives them, able to parse into S.
type Options[S any] interface {
	Parse() (S, error)
	IgnoredChecks() string
}

// CommonOptions are those that every charm with checks has. Embed it.
type CommonOptions struct {
	IgnoreChecks string `json:"ignore-checks"`
}

// IgnoredChecks implements part of Options.
func (o CommonOptions) IgnoredChecks() string { return o.IgnoreChecks }

// ReadSettings is the body of the step that parses the options. When they are
// bad it gives the last good settings with a flags.Usable reason.
func ReadSettings[O Options[S], S any](ctx context.Context, u *Unit) (S, error) {
	var none S
	file := u.Paths.State("options.json")
	current, err := juju.Config[O](ctx, u.Hook)
	if err != nil {
		return none, err
	}
	settings, bad := parse[O, S](u, current)
	if bad == nil {
		if err := stored.SaveWithSpare(file, current); err != nil {
			return none, err
		}
		return settings, u.ignoring()
	}
	if good, found, _ := stored.LoadOrSpare[O](file); found {
		if settings, err = parse[O, S](u, good); err == nil {
			return settings, flags.Usable(bad)
		}
	}
	return none, bad
}

func parse[O Options[S], S any](u *Unit, raw O) (settings S, err error) {
	if u.ignored, err = parseIgnored(raw.IgnoredChecks()); err != nil {
		return settings, options.Invalid("ignore-checks", err)
	}
	return raw.Parse()
}

func parseIgnored(text string) ([]reason.Code, error) {
	checks := append(slices.Concat(diagnose.Codes(), diagnose.OutcomeCodes()), host.CodeDiskFull, host.CodeKernelModule, host.CodeIptablesMissing, host.CodeCgroupV1,
		host.CodeConfined, host.CodeRangeOverlap, host.CodeVXLANPortTaken, host.CodePortTaken, host.CodeForeignProgram, host.CodeSysctl, repair.CodeRecurring)
	words, err := options.List(strings.ToLower(text))
	var codes []reason.Code
	for _, word := range words {
		if !slices.Contains(checks, reason.Code(word)) {
			return nil, fmt.Errorf("%q is not the code of a check (explain shows codes)", word)
		}
		codes = append(codes, reason.Code(word))
	}
	return codes, err
}

// Ignores reports whether the option ignore-checks names the code.
func (u *Unit) Ignores(code reason.Code) bool { return slices.Contains(u.ignored, code) }

func (u *Unit) ignoring() error {
	if len(u.ignored) == 0 {
		return nil
	}
	return reason.Note(CodeIgnoring, "ignoring checks: %s", strings.Trim(fmt.Sprint(u.ignored), "[]"))
}

// Parser parses one option after another and keeps the first failure.
type Parser struct{ err error }

// Option returns an option's parsed value.
func Option[R, T any](p *Parser, name string, raw R, parse func(R) (T, error)) T {
	value, err := parse(raw)
	p.Check(name, err)
	return value
}

// Check notes an option's failure, if err is one.
func (p *Parser) Check(name string, err error) {
	if err != nil && p.err == nil {
		p.err = options.Invalid(name, err)
	}
}

// Args parses extra arguments, and refuses the flags that the charm owns, as options.Args.Without does.
func (p *Parser) Args(name, text string, owned ...string) options.Args {
	args, err := Option(p, name, text, options.ParseArgs).Without(append(owned, "version", "help")...)
	p.Check(name, err)
	return args
}

// Document parses YAML that is merged over a configuration file. It is decoded into schema, unless that is nil.
func (p *Parser) Document(name, text string, schema any) options.Document {
	document := Option(p, name, text, options.YAML)
	if schema != nil {
		p.Check(name, document.CheckTypes(schema))
	}
	return document
}

// Between returns a whole number that must lie in a range.
func (p *Parser) Between(name string, value, least, most int) int {
	if value < least || value > most {
		p.Check(name, fmt.Errorf("%d is not from %d to %d", value, least, most))
	}
	return value
}

// Err returns the first failure, as a blocked reason that names its option.
func (p *Parser) Err() error { return p.err }
