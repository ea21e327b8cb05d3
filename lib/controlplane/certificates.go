package controlplane

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"leadline/lib/base/disk"
	"leadline/lib/base/pki"
	"leadline/lib/charm/unit"
	"leadline/lib/interfaces/control"
	"leadline/lib/kube"
	"leadline/lib/release/payload"
)

// The control plane's programs. Each has a certificate of the same name.
const (
	APIServer         = "kube-apiserver"
	ControllerManager = "kube-controller-manager"
	Scheduler         = "kube-scheduler"
)

// The names of the other keys and certificates.
const (
	// clusterCA has all that count, and signingCA only the one whose key is clusterCA's.
	clusterCA        = "ca"
	signingCA        = "signing-ca"
	frontProxyCA     = "front-proxy-ca"
	frontProxyClient = "front-proxy-client"
	kubeletClient    = "kubelet-client"
	serviceAccount   = "service-account"
	admin            = "admin"
	// EtcdCA and EtcdClient come from etcd.
	EtcdCA     = "etcd-ca"
	EtcdClient = "etcd-client"
	// EtcdGranted is the key that a foreign etcd charm has sent, to use in place of EtcdClient's.
	EtcdGranted = "etcd-granted"
)

const loopback = "127.0.0.1"

// Plane is one master's control plane.
type Plane struct {
	Unit     *unit.Unit
	Payload  *payload.Payload
	Settings Settings
	Keys     Keys
	Shared   Shared
	Addr     netip.Addr
}

// Hosts returns the addresses and names by which this master's API is known.
func (p Plane) Hosts(machine ...string) []string {
	if virtual := p.Settings.APIAddress; virtual.IsValid() {
		machine = append(machine, virtual.String())
	}
	return slices.Concat(insideHosts(p.Keys.Identity), []string{p.Addr.String(), OwnName(p.Unit)}, p.Settings.Outside, p.Settings.ExtraHosts, machine)
}

// insideHosts are those by which the cluster's own programs and its pods know the API.
func insideHosts(id control.Identity) []string {
	return []string{
		loopback, "localhost", id.APIService().String(),
		"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc." + id.Domain,
	}
}

// Issue writes the cluster's keys, and keeps this master's certificates current.
// It needs neither the API nor etcd, so it works however long the machines were off.
func (p Plane) Issue(hosts []string, now time.Time) error {
	paths, keys, api := p.Unit.Paths, p.Keys, fmt.Sprintf("%s:%d", loopback, kube.APIPort)
	err := cmp.Or(
		disk.Write(paths.Cert(clusterCA), []byte(keys.CA.Bundle()), disk.Public),
		disk.Write(paths.Cert(signingCA), []byte(keys.CA.Cert), disk.Public),
		disk.Write(paths.Key(clusterCA), []byte(keys.CA.Key), disk.Private),
		disk.Write(paths.Cert(frontProxyCA), []byte(keys.FrontProxy.Bundle()), disk.Public),
		// Kubernetes signs with the first key of a file, and verifies with all.
		disk.Write(paths.Key(serviceAccount), []byte(keys.ServiceAccount+keys.OtherServiceAccount), disk.Private),
		disk.Write(p.encryptionFile(), keys.encryptionConfig(), disk.Private))
	for _, c := range []struct {
		file       string
		issuer     pki.Trust
		identity   pki.Identity
		kubeconfig bool
	}{
		{APIServer, keys.CA, pki.Identity{Name: APIServer, Hosts: hosts}, false},
		{kubeletClient, keys.CA, pki.Identity{Name: APIServer, Groups: []string{kube.KubeletClientGroup}, Client: true}, false},
		{frontProxyClient, keys.FrontProxy, pki.Identity{Name: frontProxyClient, Client: true}, false},
		{ControllerManager, keys.CA, pki.Identity{Name: "system:" + ControllerManager, Hosts: []string{loopback}, Client: true}, true},
		{Scheduler, keys.CA, pki.Identity{Name: "system:" + Scheduler, Hosts: []string{loopback}, Client: true}, true},
		{admin, keys.CA, pki.Identity{Name: "leadline:" + string(p.Unit.Unit), Groups: []string{"system:masters"}, Client: true}, true},
	} {
		c.identity.Epoch = strconv.Itoa(p.Shared.Epoch)
		err = cmp.Or(err, c.issuer.Ensure(paths.Cert(c.file), paths.Key(c.file), c.identity, now))
		if c.kubeconfig {
			err = cmp.Or(err, p.writeKubeconfig(c.file, api, p.files(c.file)))
		}
	}
	return cmp.Or(err, p.Unit.InstallTool(paths.Program("kubectl"), map[string]string{"KUBECONFIG": kube.KubeconfigFile(paths, admin)}))
}

// StepReached returns a step of the rotations if the unit's control plane has taken it, and else an earlier one.
func StepReached(u *unit.Unit, step int) int {
	return u.Services.Reached(step, APIServer, ControllerManager, Scheduler)
}

// Issued reports whether Issue has ever run on a unit.
func Issued(u *unit.Unit) bool { return disk.Exists(u.Paths.Key(clusterCA)) }

func (p Plane) encryptionFile() string { return p.Unit.Paths.Config("encryption.yaml") }

func (p Plane) files(name string) pki.Files {
	return pki.Files{CA: p.Unit.Paths.Cert(clusterCA), Cert: p.Unit.Paths.Cert(name), Key: p.Unit.Paths.Key(name)}
}

func (p Plane) writeKubeconfig(name, server string, files pki.Files) error {
	kubeconfig, err := kube.LocalKubeconfig(server, files)
	if err != nil {
		return err
	}
	return disk.Write(kube.KubeconfigFile(p.Unit.Paths, name), kubeconfig, disk.Private)
}
