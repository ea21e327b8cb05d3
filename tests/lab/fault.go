package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Target says where a fault is caused. The zero value means the fault's defaults.
type Target struct {
	// Machines are the victim and then its peer.
	Machines []ID
	// Program is the one that crash-loop breaks.
	Program string
}

// Fault is one thing that goes wrong for real operators.
type Fault struct {
	Name, Summary string

	// defaults stand in for the machines that a Target leaves out.
	defaults []ID
	// most is how many machines a Target may name.
	most int
	// program is the default of a fault that takes one.
	program string
	// rules are what the switch does while the fault lasts.
	rules func(site) []Rule
	// cause returns a memo of what undo needs to know.
	cause func(context.Context, site) (memo string, err error)
	undo  func(ctx context.Context, at site, memo string) error
	// volatile is set if the fault lives in the victim's memory, and ends when it is powered off.
	volatile bool
	// virtual is set if only a machine with its own kernel may have it.
	virtual bool
}

// Usage returns the fault's name with the arguments that it takes, and their defaults.
func (f Fault) Usage() string {
	usage := f.Name
	for i, role := range []string{"MACHINE", "PEER"}[:f.most] {
		if i < len(f.defaults) {
			role += "=" + f.defaults[i].String()
		}
		usage += " [" + role + "]"
	}
	return usage
}

// Faults lists what the lab can cause.
func Faults() []Fault {
	return slices.Concat(networkFaults(), firewallFaults(), hostNetworkFaults(), nameFaults(), kernelFaults(), virtualFaults(), programFaults(),
		podNetworkFaults(), podStartFaults(), modelFaults())
}

func findFault(name string) (Fault, error) {
	for _, f := range Faults() {
		if f.Name == name {
			return f, nil
		}
	}
	return Fault{}, fmt.Errorf("there is no fault %q: see build/lab fault --list", name)
}

// aim fills in what target leaves to the defaults.
func (f Fault) aim(target Target) (Target, error) {
	given := len(target.Machines)
	switch {
	case given > f.most:
		return Target{}, fmt.Errorf("too many machines: the usage is %s", f.Usage())
	case target.Program != "" && f.program == "":
		return Target{}, errors.New("it takes no program")
	case slices.Contains(target.Machines, Controller):
		return Target{}, errors.New("faults leave the controller alone; try build/lab poweroff controller")
	}
	machines := slices.Concat(target.Machines, f.defaults[min(given, len(f.defaults)):])
	if len(machines) == 2 && machines[0] == machines[1] {
		return Target{}, fmt.Errorf("machine %s cannot be its own peer: the usage is %s", machines[0], f.Usage())
	}
	return Target{Machines: machines, Program: cmp.Or(target.Program, f.program)}, nil
}

// activeFault is a fault that Heal has yet to undo.
type activeFault struct {
	Name   string
	Target Target
	Memo   string
}

func (a activeFault) endsWith(id ID) bool {
	f, err := findFault(a.Name)
	return err == nil && f.volatile && a.Target.Machines[0] == id
}

// site is a Target in the running lab. victim and peer are nil where it names none.
type site struct {
	lab          *Lab
	state        *state
	victim, peer *machine
	program      string
}

func (l *Lab) locate(s *state, a activeFault) (Fault, site, error) {
	at := site{lab: l, state: s, program: a.Target.Program}
	f, err := findFault(a.Name)
	if err == nil && len(a.Target.Machines) > 0 {
		at.victim, err = s.machine(a.Target.Machines[0])
	}
	if err == nil && len(a.Target.Machines) > 1 {
		at.peer, err = s.machine(a.Target.Machines[1])
	}
	return f, at, err
}

// Cause brings about the named fault, on top of any others, until Heal.
// One on a machine can be caused again, since the charm may have repaired it.
func (l *Lab) Cause(ctx context.Context, name string, target Target) error {
	f, err := findFault(name)
	if err != nil {
		return err
	}
	if target, err = f.aim(target); err == nil {
		err = l.change(ctx, func(s *state) error { return l.cause(ctx, s, activeFault{Name: name, Target: target}) })
	}
	if err != nil {
		return fmt.Errorf("cannot cause %s: %w", name, err)
	}
	return nil
}

func (l *Lab) cause(ctx context.Context, s *state, fault activeFault) error {
	f, at, err := l.locate(s, fault)
	if err != nil {
		return err
	}
	if f.virtual && at.victim.Kind != Virtual {
		return fmt.Errorf("machine %s shares the host's kernel: name one from build/lab add-machine --vm", at.victim.ID)
	}
	if earlier := slices.IndexFunc(s.Faults, fault.same); earlier >= 0 {
		if !f.volatile {
			return nil
		}
		if err := l.undo(ctx, s, s.Faults[earlier]); err != nil {
			return err
		}
		s.Faults = slices.Delete(s.Faults, earlier, earlier+1)
	}
	if f.cause != nil {
		if fault.Memo, err = f.cause(ctx, at); err != nil {
			return err
		}
	}
	s.Faults = append(s.Faults, fault)
	return l.filterFaults(ctx, s)
}

func (a activeFault) same(b activeFault) bool {
	return a.Name == b.Name && a.Target.Program == b.Target.Program && slices.Equal(a.Target.Machines, b.Target.Machines)
}

// Heal undoes every fault, newest first. One that cannot be undone stays on the list.
func (l *Lab) Heal(ctx context.Context) error { return l.HealOnly(ctx) }

// HealOnly is Heal for the faults with these names, or with none named, for all.
func (l *Lab) HealOnly(ctx context.Context, names ...string) error {
	return l.change(ctx, func(s *state) error {
		var failures []error
		for _, fault := range slices.Backward(slices.Clone(s.Faults)) {
			// Healing may boot a machine, which reads the list and ends that machine's volatile faults.
			at := slices.IndexFunc(s.Faults, fault.same)
			if at < 0 || len(names) > 0 && !slices.Contains(names, fault.Name) {
				continue
			}
			s.Faults = slices.Delete(s.Faults, at, at+1)
			if err := l.undo(ctx, s, fault); err != nil {
				s.Faults = slices.Insert(s.Faults, min(at, len(s.Faults)), fault)
				failures = append(failures, fmt.Errorf("cannot heal %s: %w", fault.Name, err))
			}
		}
		return errors.Join(append(failures, l.filterFaults(ctx, s))...)
	})
}

func (l *Lab) undo(ctx context.Context, s *state, fault activeFault) error {
	f, at, err := l.locate(s, fault)
	if err != nil || f.undo == nil || f.volatile && !at.victim.on() {
		return err
	}
	return f.undo(ctx, at, fault.Memo)
}

// filterFaults makes the switch do what the active faults ask, at the machines' present addresses.
func (l *Lab) filterFaults(ctx context.Context, s *state) error {
	var rules []Rule
	for _, fault := range s.Faults {
		f, at, err := l.locate(s, fault)
		if err != nil {
			return err
		}
		if f.rules != nil {
			rules = append(rules, f.rules(at)...)
		}
	}
	return l.setTable(ctx, "faults", rules)
}

// prefix selects the machine's packets, or for no machine every packet.
func (m *machine) prefix() netip.Prefix {
	if m == nil {
		return netip.Prefix{}
	}
	return netip.PrefixFrom(m.Address, m.Address.BitLen())
}

// scripted completes a fault that two shell scripts on the victim cause and
// undo. What cause prints is undo's $MEMO.
func scripted(f Fault, cause, undo string) Fault {
	if f.defaults == nil {
		f.defaults = []ID{1}
	}
	f.most, f.volatile = len(f.defaults), true
	f.cause = func(ctx context.Context, at site) (string, error) { return at.script(ctx, cause, "") }
	f.undo = func(ctx context.Context, at site, memo string) error {
		_, err := at.script(ctx, undo, memo)
		return err
	}
	return f
}

// script runs shell on the victim. Values reach it as variables, never as text of the script.
func (at site) script(ctx context.Context, script, memo string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, at.victim.patience())
	defer cancel()
	words := []string{
		"MEMO=" + memo, "PROGRAM=" + at.program, "MACHINE=" + at.victim.ID.String(),
		"GATEWAY=" + SwitchAddress, "CONTROLLER=" + Controller.address().String(), "CONTAINERD_SIZE=" + containerdSize,
	}
	if at.peer != nil {
		words = append(words, "PEER="+at.peer.Address.String())
	}
	cmd, err := at.lab.enter(ctx, at.victim, append(words, "sh", "-eu")...)
	if err != nil {
		return "", err
	}
	cmd.Stdin = strings.NewReader(script)
	said, err := output(cmd)
	return strings.TrimSpace(said), err
}

// unavailable is a fault that the lab cannot cause, and says why.
func unavailable(name, summary, why string) Fault {
	return Fault{Name: name, Summary: summary, cause: func(context.Context, site) (string, error) { return "", errors.New(why) }}
}
