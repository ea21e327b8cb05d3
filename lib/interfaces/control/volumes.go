package control

import "time"

// Volumes are the local volumes whose data a node holds.
type Volumes struct {
	Folders []string `json:"folders,omitempty"`
	// Changed is when a folder last came or went. No hook tells a unit of a new
	// volume, so Folders says nothing about one that was made later.
	Changed time.Time `json:"changed"`
}
