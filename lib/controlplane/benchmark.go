package controlplane

import "leadline/lib/base/options"

// benchmarkArgs are the API server's flags that only the CIS Kubernetes benchmark asks for.
func benchmarkArgs() options.Args {
	return args(
		"audit-log-maxage", "30",
		"audit-log-maxbackup", "10",
		// Otherwise a pod's token that should last an hour is accepted for a year.
		"service-account-extend-token-expiration", "false",
	)
}
