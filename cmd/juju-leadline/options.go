package main

import (
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/juju/gnuflag"
	"sigs.k8s.io/yaml"
)

// duration is an option such as 90s or 10m. A bare number counts seconds.
type duration struct{ time.Duration }

func (d *duration) addFlag(f *gnuflag.FlagSet, name string, usual time.Duration, usage string) {
	d.Duration = usual
	f.Var(d, name, usage)
}

// Set implements gnuflag.Value.
func (d *duration) Set(text string) (err error) {
	if _, err := strconv.Atoi(text); err == nil {
		text += "s"
	}
	if d.Duration, err = time.ParseDuration(strings.ToLower(text)); err != nil || d.Duration <= 0 {
		return errors.New("want a time above zero, such as 90s or 10m")
	}
	return nil
}

// format is the option that says how a report is printed.
type format string

const (
	asTable format = "tabular"
	asJSON  format = "json"
	asYAML  format = "yaml"
)

func (f *format) String() string { return string(*f) }

// Set implements gnuflag.Value.
func (f *format) Set(text string) error {
	*f = format(strings.ToLower(text))
	if *f != asTable && *f != asJSON && *f != asYAML {
		return errors.New("want tabular, json or yaml")
	}
	return nil
}

// report is what a command has found out.
type report interface {
	// text returns it as people read it.
	text(screen) string
	// allWell decides the exit code.
	allWell() bool
}

// output is the options of the commands that print a report.
type output struct {
	format  format
	noColor bool
}

func (o *output) addFlags(f *gnuflag.FlagSet) {
	o.format = asTable
	f.Var(&o.format, "format", "Output format (json|tabular|yaml)")
	f.BoolVar(&o.noColor, "no-color", false, "Use no colour, even on a terminal")
}

func (o *output) print(w io.Writer, r report) (err error) {
	var data []byte
	switch o.format {
	case asJSON:
		return json.NewEncoder(w).Encode(r)
	case asYAML:
		data, err = yaml.Marshal(r)
	default:
		data = []byte(r.text(screenOf(w, o.noColor)))
	}
	if err == nil {
		_, err = w.Write(data)
	}
	return err
}
