package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"leadline/lib/base/display"
	"leadline/tests/lab"
)

// command is a command line that has been understood.
type command func(context.Context, *lab.Lab) error

// errList is, like flag.ErrHelp, a request that needs no lab and no root.
var errList = errors.New("list of faults requested")

func parse(args []string) (command, error) {
	if len(args) == 0 {
		return nil, errors.New("no command")
	}
	name, args := args[0], args[1:]
	flags := flag.NewFlagSet(name, flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	switch name {
	case "help", "-h", "--help":
		return nil, flag.ErrHelp
	case "up":
		machines := flags.Int("machines", 2, "")
		_, err := operands(flags, args, 0)
		return func(ctx context.Context, l *lab.Lab) error { return l.Up(ctx, *machines) }, err
	case "add-machine":
		return parseAddMachine(flags, args)
	case "exec":
		return parseExec(args)
	case "shell":
		return parseShell(args)
	case "poweroff":
		id, err := oneMachine(flags, args)
		return func(ctx context.Context, l *lab.Lab) error { return l.PowerOff(ctx, id) }, err
	case "poweron":
		var address netip.Addr
		flags.TextVar(&address, "address", address, "")
		id, err := oneMachine(flags, args)
		return func(ctx context.Context, l *lab.Lab) error { return l.PowerOn(ctx, id, address) }, err
	case "fault":
		return parseFault(flags, args)
	}
	do, ok := map[string]command{
		"demo":          func(ctx context.Context, l *lab.Lab) error { return l.Demo(ctx, os.Stdout) },
		"demo-firewall": func(ctx context.Context, l *lab.Lab) error { return l.DemoFirewall(ctx, os.Stdout) },
		"heal":          func(ctx context.Context, l *lab.Lab) error { return l.Heal(ctx) },
		"down":          func(ctx context.Context, l *lab.Lab) error { return l.Down(ctx) },
		"kubeconfig":    printKubeconfig,
	}[name]
	if !ok {
		return nil, fmt.Errorf("unknown command %q", name)
	}
	_, err := operands(flags, args, 0)
	return do, err
}

// operands parses flags wherever they stand, and returns the other words.
func operands(flags *flag.FlagSet, args []string, most int) ([]string, error) {
	var words []string
	for {
		if err := flags.Parse(args); err != nil {
			return nil, err
		}
		if flags.NArg() == 0 {
			return words, nil
		}
		if len(words) == most {
			return nil, fmt.Errorf("%s does not expect %q", flags.Name(), flags.Arg(0))
		}
		words, args = append(words, flags.Arg(0)), flags.Args()[1:]
	}
}

func oneMachine(flags *flag.FlagSet, args []string) (lab.ID, error) {
	words, err := operands(flags, args, 1)
	if err != nil {
		return 0, err
	}
	if len(words) == 0 {
		return 0, fmt.Errorf("%s needs a machine", flags.Name())
	}
	return lab.ParseID(words[0])
}

func parseExec(args []string) (command, error) {
	if len(args) > 0 && args[0] == "--" {
		args = args[1:]
	}
	if len(args) == 0 {
		return nil, errors.New("exec needs a command")
	}
	return func(ctx context.Context, l *lab.Lab) error {
		if err := l.CheckUp(); err != nil {
			return err
		}
		// kubectl fetches its own kubeconfig, and the rest of these read none.
		if !slices.Contains([]string{"juju", "juju-leadline", "kubectl", "nft", "ip", "ping", "ssh"}, filepath.Base(args[0])) {
			_ = l.OfferKubeconfig(ctx) // the command may well work without
		}
		return become(l.Command(ctx, args[0], args[1:]...))
	}, nil
}

func parseShell(args []string) (command, error) {
	if len(args) == 0 {
		return nil, errors.New("shell needs a machine")
	}
	id, err := lab.ParseID(args[0])
	args = args[1:]
	if len(args) > 0 && args[0] == "--" {
		args = args[1:]
	}
	return func(ctx context.Context, l *lab.Lab) error {
		// Several words are joined, as ssh joins them.
		cmd, err := l.Shell(ctx, id, strings.Join(args, " "))
		if err != nil {
			return err
		}
		return become(cmd)
	}, err
}

// become replaces this process with cmd, which so gets the terminal and the signals, and sets the exit code.
func become(cmd *exec.Cmd) error {
	if cmd.Err != nil {
		return cmd.Err
	}
	return syscall.Exec(cmd.Path, cmd.Args, cmd.Environ())
}

func parseFault(flags *flag.FlagSet, args []string) (command, error) {
	var target lab.Target
	list := flags.Bool("list", false, "")
	flags.StringVar(&target.Program, "program", "", "")
	words, err := operands(flags, args, 3)
	switch {
	case err != nil:
		return nil, err
	case *list:
		return nil, errList
	case len(words) == 0:
		return nil, errors.New("fault needs a name, or --list")
	}
	for _, word := range words[1:] {
		id, err := lab.ParseID(word)
		if err != nil {
			return nil, err
		}
		target.Machines = append(target.Machines, id)
	}
	return func(ctx context.Context, l *lab.Lab) error { return l.Cause(ctx, words[0], target) }, nil
}

func faultList() string {
	var faults display.Table
	for _, fault := range lab.Faults() {
		faults.Add(fault.Usage(), fault.Summary)
	}
	return faults.String()
}

func parseAddMachine(flags *flag.FlagSet, args []string) (command, error) {
	kind := lab.Privileged
	for _, choice := range []lab.Kind{lab.Unprivileged, lab.Virtual} {
		flags.BoolFunc(string(choice), "", func(value string) error {
			if kind != lab.Privileged || value != "true" {
				return errors.New("give either --vm or --userns")
			}
			kind = choice
			return nil
		})
	}
	_, err := operands(flags, args, 0)
	return func(ctx context.Context, l *lab.Lab) error {
		id, err := l.AddMachine(ctx, kind)
		if err == nil {
			fmt.Println("created machine", id)
		}
		return err
	}, err
}

func printKubeconfig(ctx context.Context, l *lab.Lab) error {
	path, err := l.Kubeconfig(ctx)
	if err == nil {
		fmt.Println(path)
	}
	return err
}
