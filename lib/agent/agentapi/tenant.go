package agentapi

import "leadline/lib/base/layout"

// TenantFile returns the file that names the unit whose folders these are.
func TenantFile(paths layout.Paths) string { return paths.State("unit.json") }
