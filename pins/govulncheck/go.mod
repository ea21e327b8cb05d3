module leadline.pins/govulncheck

go 1.26.0

tool golang.org/x/vuln/cmd/govulncheck

require golang.org/x/vuln v1.11.0

require (
	golang.org/x/mod v0.44.0 // indirect
	golang.org/x/sync v0.25.0 // indirect
	golang.org/x/telemetry v0.0.0-20261209163622-71384a4e5764 // indirect
	golang.org/x/tools v0.54.0 // indirect
)
