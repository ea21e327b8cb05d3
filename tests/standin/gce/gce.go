// Package gce stands in for Compute Engine's API and Google's token service.
package gce

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"slices"
	"sync"

	"leadline/tests/standin"
)

// Where the stand-in's machines are.
const (
	Project = "leadline-lab"
	Zone    = "europe-west1-b"
	region  = "europe-west1"
	Network = projectLink + "/global/networks/default"
	// InternalRule is the rule that a default network comes with.
	InternalRule = "default-allow-internal"

	projectLink = "https://www.googleapis.com/compute/v1/projects/" + Project
)

// Instance is a virtual machine.
type Instance struct {
	Name       string      `json:"name"`
	Hostname   string      `json:"hostname,omitempty"`
	Zone       string      `json:"zone"`
	Tags       Tags        `json:"tags"`
	Interfaces []Interface `json:"networkInterfaces"`
	Accounts   []Account   `json:"serviceAccounts,omitempty"`
}

// Tags are an instance's network tags.
type Tags struct {
	Items       []string `json:"items,omitempty"`
	Fingerprint string   `json:"fingerprint"`
}

// Interface is an instance's place in a network.
type Interface struct {
	Network    string `json:"network"`
	Subnetwork string `json:"subnetwork"`
	Address    string `json:"networkIP"`
}

// Account is the service account of an instance.
type Account struct {
	Email string `json:"email"`
}

// Firewall is a VPC rule.
type Firewall struct {
	Name              string   `json:"name"`
	Description       string   `json:"description,omitempty"`
	Network           string   `json:"network"`
	Direction         string   `json:"direction,omitempty"`
	Priority          int      `json:"priority"`
	Disabled          bool     `json:"disabled"`
	Allowed           []Ports  `json:"allowed,omitempty"`
	Denied            []Ports  `json:"denied,omitempty"`
	SourceRanges      []string `json:"sourceRanges,omitempty"`
	DestinationRanges []string `json:"destinationRanges,omitempty"`
	SourceTags        []string `json:"sourceTags,omitempty"`
	TargetTags        []string `json:"targetTags,omitempty"`
	SourceAccounts    []string `json:"sourceServiceAccounts,omitempty"`
	TargetAccounts    []string `json:"targetServiceAccounts,omitempty"`
}

// Ports are a protocol's ports. None means all.
type Ports struct {
	Protocol string   `json:"IPProtocol"`
	Ports    []string `json:"ports,omitempty"`
}

// Cloud is one project with its default network.
type Cloud struct {
	standin.Server
	Instances []*Instance
	Firewalls []Firewall
	// Policies are served as they are, as the network's effective firewall policies.
	Policies []standin.Object
	// PoliciesFirst is the network's enforcement order.
	PoliciesFirst bool
	// QuotaSpent fails the operations that create a rule.
	QuotaSpent bool
	// OnChange, if set, is called after each change of a rule or a tag. Its error fails the operation.
	OnChange func() error

	operations map[string]operation
	// parts are those of the load balancers, by their paths.
	parts map[string]standin.Object
}

// accountKey is slow to make, so all stand-ins share it.
var accountKey = sync.OnceValue(func() *rsa.PrivateKey {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		panic(err)
	}
	return key
})

// New returns a project with the rules that Google gives a new one.
func New(machines int) *Cloud {
	c := &Cloud{operations: map[string]operation{}, parts: map[string]standin.Object{}, Firewalls: []Firewall{
		{Name: InternalRule, Network: Network, Direction: "INGRESS", Priority: 65534, SourceRanges: []string{standin.Subnet},
			Allowed: []Ports{{"tcp", []string{"0-65535"}}, {"udp", []string{"0-65535"}}, {Protocol: "icmp"}}},
		{Name: "default-allow-ssh", Network: Network, Direction: "INGRESS", Priority: 65534, SourceRanges: []string{"0.0.0.0/0"},
			Allowed: []Ports{{"tcp", []string{"22"}}}},
	}}
	for _, machine := range standin.Machines(machines) {
		c.Instances = append(c.Instances, &Instance{
			Name: machine.Name, Zone: projectLink + "/zones/" + Zone, Tags: tagsOf(machine.Name),
			Interfaces: []Interface{{Network: Network, Subnetwork: projectLink + "/regions/" + region + "/subnetworks/default", Address: machine.Addr.String()}},
		})
	}
	c.Handler = c.newRoutes()
	return c
}

// CutInternalTraffic implements part of standin.Cloud.
func (c *Cloud) CutInternalTraffic() {
	c.Firewalls = slices.DeleteFunc(c.Firewalls, func(f Firewall) bool { return f.Name == InternalRule })
}

// State implements part of standin.Cloud.
func (c *Cloud) State() string { return c.Snapshot(&c.Instances, &c.Firewalls) }

// Access implements part of standin.Cloud. The key names the stand-in as its token service.
func (*Cloud) Access(url string) (string, map[string]string) {
	key := pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(accountKey())})
	file := standin.Dump(standin.Object{
		"type": "service_account", "project_id": Project, "client_email": "integrator@" + Project + ".iam.gserviceaccount.com",
		"private_key": string(key), "token_uri": url + "/token",
	})
	return url, map[string]string{"file": file}
}
