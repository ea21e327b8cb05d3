package agentapi

import (
	"leadline/lib/base/layout"
	"leadline/lib/base/reason"
)

// UpkeepReport is the state of what the unit owns on its machine.
type UpkeepReport struct {
	// Recurring are the repairs that do not last.
	Recurring []*reason.Reason `json:"recurring,omitempty"`
	// Hung are the programs that wait for a hook to restart them in their turn.
	Hung []string `json:"hung,omitempty"`
	// FileAlarms counts the times that the unit's files were found changed. A list
	// would wake the charm a second time, by becoming empty.
	FileAlarms int `json:"file-alarms,omitempty"`
}

// UnsavedMark returns the file that is there while hooks cannot write their Verdict. It stands for Retry.
func UnsavedMark(paths layout.Paths) string { return paths.Runtime("verdict-unsaved") }
