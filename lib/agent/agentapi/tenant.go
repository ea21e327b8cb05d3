package agentapi

import (
	"errors"

	"leadline/lib/base/layout"
	"leadline/lib/juju"
)

// Tenant says whose a role's folders are.
type Tenant struct {
	Unit      juju.UnitName `json:"unit"`
	ModelUUID string        `json:"model-uuid"`
	// Left is set once the charm's Leave has run.
	Left bool `json:"left,omitempty"`
}

// Validate implements the check that stored.Decode runs.
func (t Tenant) Validate() error {
	if t.Unit == "" || t.ModelUUID == "" {
		return errors.New("no unit, or no model")
	}
	return nil
}

// TenantFile returns the file that names the unit whose folders these are.
func TenantFile(paths layout.Paths) string { return paths.State("unit.json") }
