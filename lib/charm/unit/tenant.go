package unit

import (
	"cmp"
	"path/filepath"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/layout"
	"leadline/lib/base/stored"
	"leadline/lib/juju"
)

func (u *Unit) me() agentapi.Tenant { return agentapi.Tenant{Unit: u.Unit, ModelUUID: u.ModelUUID} }

func (u *Unit) is(t agentapi.Tenant) bool { return t.Unit == u.Unit && t.ModelUUID == u.ModelUUID }

// tenantCopy is in a unit's own folder, which Juju deletes with the unit.
func (u *Unit) tenantCopy(of juju.UnitName, role layout.Role) string {
	return filepath.Join(u.agentFolder(of), "leadline-"+string(role)+".json")
}

func (u *Unit) saveTenant(t agentapi.Tenant) error {
	if err := stored.Save(agentapi.TenantFile(u.Paths), t); err != nil {
		return err
	}
	return stored.Save(u.tenantCopy(u.Unit, u.Paths.Role), t)
}

// tenantOf returns whose a role's folders are. If their own file does not say,
// the tenant's copy does, or else the unit that the agent works for.
func (u *Unit) tenantOf(role layout.Role) (owner agentapi.Tenant, found bool, err error) {
	paths := layout.Paths{Root: u.Root, Role: role}
	owner, found, err = stored.Load[agentapi.Tenant](agentapi.TenantFile(paths))
	damaged := stored.Damaged(err)
	if found || err != nil && !damaged {
		return owner, found, err
	}
	copies, _ := filepath.Glob(u.tenantCopy("*", role)) // The pattern is well formed.
	for _, path := range copies {
		if owner, found, _ = stored.Load[agentapi.Tenant](path); found {
			return owner, true, nil
		}
	}
	if !damaged {
		return owner, false, nil
	}
	// With no sign of another they are this unit's, and so nothing in them is cleared away.
	plan, _, _ := stored.LoadOrSpare[agentapi.Plan](agentapi.PlanFile(paths))
	owner = agentapi.Tenant{Unit: cmp.Or(plan.Unit, u.Unit), ModelUUID: u.ModelUUID}
	return owner, role == u.Paths.Role || !u.is(owner), nil
}
