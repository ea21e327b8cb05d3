package duty

import "leadline/lib/layout"

// TenantFile returns the file that names the unit whose folders these are.
func TenantFile(paths layout.Paths) string { return paths.State("unit.json") }
