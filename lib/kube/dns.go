package kube

// The cluster's DNS pods, in kube-system.
const (
	// AppLabel is DNSApp on them, which is also the name of their Service.
	AppLabel = "k8s-app"
	DNSApp   = "kube-dns"

	DNSPort = 53
	// OldDNSPort is the only one on which the first release's pods listened, so policies name it.
	OldDNSPort = 1053
)
