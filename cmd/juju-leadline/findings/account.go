package findings

import (
	"cmp"
	"slices"

	"leadline/cmd/juju-leadline/model"
	"leadline/lib/base/flags"
	"leadline/lib/base/reason"
	"leadline/lib/machine/diagnose"
)

// The causes that a unit cannot report itself.
const (
	// CodeMachineFailed is a machine that the cloud did not provide.
	CodeMachineFailed reason.Code = "machine-failed"
	// CodeAgentLost is a Juju agent that is not connected to the controller.
	CodeAgentLost reason.Code = "agent-lost"
	// CodeHookFailed is a hook that ended in an error.
	CodeHookFailed reason.Code = "hook-failed"
	// CodeUnitSilent is a unit that Juju takes for connected, and that does not answer.
	CodeUnitSilent reason.Code = "unit-silent"
)

// Account is all that is known of one unit.
type Account struct {
	Unit    model.Unit
	Machine model.Machine
	// Outcome is what the explain action returned. Without it the status is all there is.
	Outcome *flags.Outcome
	// Silent is whether the unit was asked, and the time ran out.
	Silent bool
	// MayBeBusy is whether a hook on its machine, or too short a wait, could explain that.
	MayBeBusy bool
}

// trouble is one reason of one unit.
type trouble struct {
	unit  string
	cause *reason.Reason
	// chain is the flag that gave the reason, then the flags that are down behind it.
	chain []string
}

// troubles returns first what keeps the unit from being active, then whatever
// else a person must mend there, then its notes.
func (a Account) troubles() []trouble {
	if a.Outcome == nil {
		if cause := a.seenByJuju(); cause != nil {
			return []trouble{{unit: a.Unit.Name, cause: cause}}
		}
		return nil
	}
	var troubles []trouble
	report := a.Outcome.Flags
	if cause := a.Outcome.Cause; cause != nil {
		troubles = append(troubles, trouble{unit: a.Unit.Name, cause: cause})
	}
	var explained []string
	for _, flag := range report {
		if flag.Up || flag.Reason == nil || slices.Contains(explained, flag.Name) {
			continue
		}
		first, chain := explained == nil, chainFrom(report, flag.Name)
		explained = append(explained, chain...)
		if first && len(troubles) > 0 {
			troubles[0].chain = chain
		} else if flag.Reason.Level == reason.LevelBlocked {
			troubles = append(troubles, trouble{unit: a.Unit.Name, cause: flag.Reason, chain: chain})
		}
	}
	for _, note := range report.Notes() {
		troubles = append(troubles, trouble{unit: a.Unit.Name, cause: note})
	}
	return troubles
}

func (a Account) seenByJuju() *reason.Reason {
	switch unit := a.Unit; {
	case a.Machine.Failure != "":
		return reason.Blocked(CodeMachineFailed, "the cloud did not provide machine %s (%s)", a.Machine.ID, a.Machine.Failure).
			WithFix("mend that, then juju retry-provisioning %s", a.Machine.ID)
	case unit.Agent == model.Lost:
		return reason.Blocked(CodeAgentLost, "Juju has lost touch with machine %s", unit.Machine).
			WithFix("check that it is on and reaches the controller")
	case unit.State == model.Error:
		return reason.Blocked(CodeHookFailed, "%s", unit.Message).WithFix("read juju debug-log --replay --include %s", unit.Name)
	case a.Silent && !a.MayBeBusy:
		return reason.Blocked(CodeUnitSilent, "machine %s does not answer, and seems to be off", unit.Machine).
			WithFix("start it, or check that it reaches the controller")
	case a.Silent && unit.State == model.Active:
		return reason.Waiting(CodeUnitSilent, "machine %s does not answer through Juju", unit.Machine).
			WithFix("check that it is on, and that no hook is stuck there")
	case unit.State == model.Active:
		return nil
	case unit.State == model.Blocked || unit.State == model.Maintenance:
		return &reason.Reason{Level: reason.Level(unit.State), Summary: unit.Message}
	default:
		return &reason.Reason{Level: reason.LevelWaiting, Summary: cmp.Or(unit.Message, "no status yet")}
	}
}

// missedMachines returns those from which some unit's probes get no answer.
func missedMachines(accounts []Account) map[string]bool {
	machineOf := map[string]string{}
	for _, account := range accounts {
		machineOf[account.Unit.Name] = account.Unit.Machine
	}
	missed := map[string]bool{}
	for _, account := range accounts {
		if account.Outcome == nil {
			continue
		}
		for _, flag := range account.Outcome.Flags {
			if flag.Reason != nil && flag.Reason.Code == diagnose.CodePeerDown {
				missed[machineOf[unitName.FindString(flag.Reason.Summary)]] = true
			}
		}
	}
	return missed
}

// chainFrom returns a flag and those that are down and depend on it. It follows
// flags that are up too: past its gate a flag stays up while the fault shows behind it.
func chainFrom(report flags.Report, root string) []string {
	chain, behind := []string{root}, map[string]bool{root: true}
	for _, flag := range report {
		if slices.ContainsFunc(flag.Needs, func(name string) bool { return behind[name] }) {
			behind[flag.Name] = true
			if !flag.Up {
				chain = append(chain, flag.Name)
			}
		}
	}
	return chain
}
