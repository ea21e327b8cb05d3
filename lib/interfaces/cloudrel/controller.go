package cloudrel

import "leadline/lib/juju"

// The controller manager finds its files in ConfigFolder, under these names.
const (
	ConfigFolder = "/etc/cloud-controller"
	ConfigFile   = "cloud.conf"
	KeyFile      = "key"
	CAFile       = "ca.crt"
)

// Controller is the cloud controller manager that the masters are to run.
type Controller struct {
	// Cloud is "gce", "ec2", "openstack" or "opennebula".
	Cloud string `json:"cloud"`
	// Image, if set, replaces the usual one.
	Image string `json:"image,omitempty"`
	// Secret holds the Configuration.
	Secret juju.SecretID `json:"secret"`
	// CA is here because a secret has little room.
	CA string `json:"ca,omitempty"`
	// ProviderIDs are by the name of the node.
	ProviderIDs map[string]string `json:"provider-ids,omitempty"`
	// NoBalancers is whether it only initialises nodes, since the cloud has no load balancers.
	NoBalancers bool `json:"no-balancers,omitempty"`
}

// Configuration is the part of a Controller that holds credentials.
type Configuration struct {
	// Files include the variables of juju.Proxy.Environment, since a proxy's URL may have a password.
	Files map[string]string `json:"files,omitempty"`
	// Revision counts the changes of Files. Unlike a digest, it tells nothing of a password.
	Revision int `json:"revision"`
}
