package unit

import (
	"context"
	"errors"
	"os"
	"strings"

	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
	"leadline/lib/base/reason"
	"leadline/lib/juju"
)

// CodeMachineTaken is a machine on which another unit runs the same programs.
const CodeMachineTaken reason.Code = "machine-taken"

// claim takes the role's folders for this unit. It first clears away what a
// unit that was removed by force has left in them.
func (u *Unit) claim(ctx context.Context, charm Charm) error {
	owner, found, err := u.tenantOf(u.Paths.Role)
	if err != nil {
		return err
	}
	if u.is(owner) {
		return u.saveTenant(owner)
	}
	if found && owner.ModelUUID == u.ModelUUID && disk.Exists(u.agentFolder(owner.Unit)) {
		return machineTaken(owner.Unit)
	}
	// Masters and workers are both nodes, and a machine is one node.
	if rival, ok := map[layout.Role]layout.Role{layout.Master: layout.Worker, layout.Worker: layout.Master}[u.Paths.Role]; ok {
		if other, taken, _ := u.tenantOf(rival); taken {
			return machineTaken(other.Unit)
		}
	}
	if found {
		if err := u.clean(ctx, charm); err != nil {
			u.Log(ctx, "cannot clear all that %s left: %v", owner.Unit, err)
		}
	}
	return u.saveTenant(u.me())
}

func machineTaken(by juju.UnitName) error {
	return reason.Blocked(CodeMachineTaken, "%s already runs the same programs on this machine", by).WithFix("deploy this unit to another")
}

func (u *Unit) agentFolder(name juju.UnitName) string {
	return u.Paths.Host("/var/lib/juju/agents", "unit-"+strings.ReplaceAll(string(name), "/", "-"))
}

// leaving reports whether the unit is being removed.
func (u *Unit) leaving(ctx context.Context) bool {
	// The mark is outside the state folder, which is gone before the last hooks.
	if u.Event == "stop" || u.Event == "remove" || u.Departing == u.Unit || disk.Exists(u.leavingMark()) {
		return true
	}
	if strings.HasSuffix(u.Event, "-storage-detaching") || u.BreaksRelation() {
		goal, err := u.Goal(ctx)
		return err == nil && goal.Units[u.Unit].Dying()
	}
	return false
}

func (u *Unit) leavingMark() string { return u.agentFolder(u.Unit) + "/leadline-leaving" }

// leave runs the hooks of a removal. None fails, since a unit in error would
// never go away.
func (u *Unit) leave(ctx context.Context, charm Charm) {
	err := disk.Write(u.leavingMark(), nil, disk.Private)
	owner, _, loadErr := u.tenantOf(u.Paths.Role)
	if loadErr != nil || !u.is(owner) {
		return
	}
	if !owner.Left && charm.Leave != nil {
		err = errors.Join(err, u.SetStatus(ctx, juju.Status{State: juju.Maintenance, Message: "leaving the cluster"}), charm.Leave(ctx))
		owner.Left = true
		err = errors.Join(err, u.saveTenant(owner))
	}
	if u.Event == "stop" || u.Event == "remove" {
		err = errors.Join(err, u.clean(ctx, charm))
	}
	if err != nil {
		u.Log(ctx, "removal goes on in spite of: %v", err)
	}
}

// clean leaves the machine ready for another unit.
func (u *Unit) clean(ctx context.Context, charm Charm) error {
	// The agent goes first, or it would repair what is taken away.
	var err error
	u.files = fileState{}
	if u.Services.Started(u.agentName()) {
		err = u.Services.Stop(ctx, u.agentName())
	}
	if charm.Clean != nil {
		err = errors.Join(err, charm.Clean(ctx))
	}
	return errors.Join(err,
		u.Services.Remove(ctx),
		u.Firewall.Remove(ctx, u.Paths.Role),
		u.removeTools(),
		os.RemoveAll(u.Paths.Config()),
		os.RemoveAll(u.Paths.State()),
		os.RemoveAll(u.Paths.Runtime()),
		disk.Remove(u.tenantCopy(u.Unit, u.Paths.Role)))
}
