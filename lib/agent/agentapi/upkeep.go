package agentapi

import "leadline/lib/base/reason"

// UpkeepReport is the state of what the unit owns on its machine.
type UpkeepReport struct {
	// Recurring are the repairs that do not last.
	Recurring []*reason.Reason `json:"recurring,omitempty"`
}
