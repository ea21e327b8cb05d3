package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/juju/cmd/v3"
	"github.com/juju/gnuflag"

	"leadline/cmd/juju-leadline/model"
	"leadline/lib/base/disk"
)

const (
	// journalScript bounds its output, which must fit into one of the controller's documents.
	journalScript = `journalctl --unit leadline --no-pager --utc --output short-iso --lines %d | tail --bytes 4000000`
	hostScript    = `for command in 'uname -a' 'uptime' 'df -h' 'free -m' 'pebble services' 'ip -details address' 'ip route' 'ip neighbour' \
	'ss -lntup' 'iptables-save' 'nft list ruleset'; do
	echo "### $command"
	$command 2>&1 | head --bytes 1000000
	echo
done`
)

type collectCommand struct {
	cmd.CommandBase
	target  *target
	file    string
	lines   uint
	timeout duration
}

func (*collectCommand) Info() *cmd.Info {
	return &cmd.Info{
		Name:    "collect",
		Purpose: "Write status, flags, probes and logs to one archive, without keys or tokens.",
		Doc: `What cannot be read is named in the archive's summary.txt, and does not fail
the command. An existing file is never replaced.`,
	}
}

func (c *collectCommand) SetFlags(f *gnuflag.FlagSet) {
	f.StringVar(&c.file, "o", "", "File to write (default leadline-<model>-<time>.tar.gz)")
	f.StringVar(&c.file, "output", "", "")
	f.UintVar(&c.lines, "lines", 5000, "Lines to take from the end of each log")
	c.timeout.addFlag(f, "timeout", answerLimit, "How long the units have to answer")
}

func (c *collectCommand) Init(args []string) error {
	if c.lines == 0 {
		return errors.New("--lines must be 1 or more")
	}
	return cmd.CheckEmpty(args)
}

func (c *collectCommand) Run(console *cmd.Context) error {
	from, err := c.target.open(console)
	if err != nil {
		return err
	}
	defer from.Close()
	now := time.Now().UTC()
	name := fmt.Sprintf("leadline-%s-%s", from.Model().Name, now.Format("20060102-150405"))
	if c.file == "" {
		c.file = name + ".tar.gz"
	}
	// The file is made first, so that a bad name costs no wait.
	file, err := os.OpenFile(console.AbsPath(c.file), os.O_WRONLY|os.O_CREATE|os.O_EXCL, disk.Private)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists already; name another file with -o", c.file)
	}
	if err != nil {
		return fmt.Errorf("cannot write the archive: %w", err)
	}
	fmt.Fprintf(console.Stdout, "Reading model %s (%s).\n", from.Model(), count(len(from.units()), "unit"))
	a := newArchive(file, name, now)
	missing := c.gather(console, from, a)
	if err := errors.Join(context.Cause(console), a.close(), file.Close()); err != nil {
		return fmt.Errorf("cannot write %s: %w", c.file, errors.Join(err, os.Remove(file.Name())))
	}
	for _, gap := range missing {
		fmt.Fprintln(console.Stderr, "WARNING", printable(gap))
	}
	fmt.Fprintf(console.Stdout, "Wrote %s.\n", c.file)
	return nil
}

// gather fills the archive, and returns what it could not read.
func (c *collectCommand) gather(ctx context.Context, from cluster, a *archive) (missing []string) {
	var (
		answers         map[string]model.Result
		s               survey
		journals, hosts []model.Result
		asking          sync.WaitGroup
	)
	// All is asked at once, so that a machine which is off costs one wait. One whose hook is stuck still gives its logs.
	limit := c.timeout.Duration
	asking.Go(func() { answers = from.explain(ctx, from.units(), limit) })
	asking.Go(func() { s = from.survey(ctx, limit) })
	asking.Go(func() { journals = from.onMachines(ctx, fmt.Sprintf(journalScript, c.lines), limit) })
	asking.Go(func() { hosts = from.onMachines(ctx, hostScript, limit) })
	asking.Wait()

	d := from.diagnose(answers, limit)
	for _, unit := range slices.Concat(d.Unanswered, s.Unanswered) {
		missing = append(missing, unit.Error)
	}
	a.addJSON("status.json", from.status)
	a.addJSON("why.json", d)
	a.addJSON("matrix.json", s)
	for _, unit := range slices.Sorted(maps.Keys(answers)) {
		addExplanation(a, answers[unit])
	}

	log, err := from.Log(ctx, c.lines)
	if err != nil {
		missing = append(missing, err.Error())
	}
	a.addText("debug-log.txt", log)

	missing = append(missing, addFromMachines(from, a, "journal.txt", journals)...)
	missing = append(missing, addFromMachines(from, a, "host.txt", hosts)...)

	summary := fmt.Sprintf("Model %s (%s), read at %s.\n\n", from.Model(), from.Model().UUID, a.time.Format(time.RFC3339))
	for _, unit := range from.status.Units() {
		summary += fmt.Sprintf("machine %s: %s\n", unit.Machine, unit)
	}
	summary += "\n" + d.text(plainScreen()) + "\n" + s.text(plainScreen())
	if len(missing) > 0 {
		summary += "\nNot in this archive:\n  " + strings.Join(missing, "\n  ") + "\n"
	}
	a.addText("summary.txt", summary)
	return missing
}

func addExplanation(a *archive, answer model.Result) {
	folder := path.Join("units", strings.ReplaceAll(answer.Unit, "/", "-"))
	for _, key := range slices.Sorted(maps.Keys(answer.Values)) {
		if key == "flags" || strings.HasPrefix(key, "settings.") {
			a.addText(path.Join(folder, path.Base(key)+".txt"), answer.Values[key])
		}
	}
}

// onMachines runs a script once on each machine.
func (c cluster) onMachines(ctx context.Context, script string, limit time.Duration) []model.Result {
	// A unit runs it, because Juju runs a machine's own commands without root.
	var units, machines []string
	for _, unit := range c.units() {
		if canAnswer(unit) && !slices.Contains(machines, unit.Machine) {
			units, machines = append(units, unit.Name), append(machines, unit.Machine)
		}
	}
	ctx, cancel := withLimit(ctx, limit)
	defer cancel()
	return c.Exec(ctx, units, script)
}

// addFromMachines stores what a script printed on each machine, and returns the failures.
func addFromMachines(from cluster, a *archive, name string, results []model.Result) (missing []string) {
	for _, result := range results {
		unit, _ := from.status.Unit(result.Unit)
		file := path.Join("machines", strings.ReplaceAll(unit.Machine, "/", "-"), name)
		if result.Err != nil {
			missing = append(missing, fmt.Sprintf("%s: %v", file, result.Err))
		} else {
			a.addText(file, result.Output())
		}
	}
	return missing
}
