package node

import (
	"cmp"
	"context"
	"errors"
	"net/netip"

	"k8s.io/client-go/rest"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/disk"
	"leadline/lib/base/flags"
	"leadline/lib/base/pki"
	"leadline/lib/base/reason"
	"leadline/lib/base/rotation"
	"leadline/lib/juju"
	"leadline/lib/kube"
	"leadline/lib/node/enrol"
)

// enrolled is a node that has its certificate.
type enrolled struct {
	self         Self
	cluster      Cluster
	apiReachable bool
	// steps are those that its programs are to run with, and waits is set until its turn for the next.
	steps rotation.Steps
	waits bool
}

// Enrolled reports whether the node has ever had a certificate.
func (n Node) Enrolled() bool { return disk.Exists(n.tls().Cert) }

func (n Node) enrol(ctx context.Context, self Self, cluster Cluster, apiReachable flags.Optional[bool]) (enrolled, error) {
	steps, err := n.Steps()
	if err != nil {
		return enrolled{}, err
	}
	behind := steps.Cluster != cluster.Step
	e := enrolled{self: self, cluster: cluster, apiReachable: apiReachable.Value, steps: steps, waits: behind && !n.mayStep(ctx, cluster)}
	if err = n.keepCertificate(ctx, e); behind && !e.waits && flags.Serves(err) {
		err = cmp.Or(flags.Usable(n.takeStep(ctx, &e)), err)
	}
	return e, err
}

// keepCertificate fetches the node's certificate, and each renewal of it.
func (n Node) keepCertificate(ctx context.Context, e enrolled) error {
	kubeconfig, err := kube.LocalKubeconfig(agentapi.Balancer, n.tls())
	if err != nil {
		return err
	}
	if err := disk.Write(kube.KubeconfigFile(n.Paths, identity), kubeconfig, disk.Private); err != nil {
		return err
	}
	fetchErr := n.takeCertificate(ctx, e)
	cert, err := pki.Read(n.tls().Cert)
	switch {
	case err != nil || cert == "":
		return errors.Join(err, fetchErr)
	case !n.fits(cert, e.self.Addr), fetchErr != nil && reason.Of(fetchErr).Level == reason.LevelBlocked:
		return flags.Usable(errors.Join(fetchErr, enrol.Pending(e.self.Name)))
	default:
		// The API may be away just now: the certificate in hand serves.
		return flags.Usable(pki.CheckExpiry("node's certificate", cert, n.Now()))
	}
}

func (n Node) takeCertificate(ctx context.Context, e enrolled) error {
	if held, _ := pki.Read(n.tls().Cert); e.waits && n.fits(held, e.self.Addr) {
		return nil // A new one would restart kubelet out of its turn.
	}
	cert, err := n.fetchCertificate(ctx, e)
	if err != nil {
		return err
	}
	// Restored data holds those of an earlier CA, until the leader has signed again.
	if !n.fits(cert, e.self.Addr) || e.cluster.Step > 0 && !cert.SignedBy(e.cluster.CA.First()) {
		return enrol.Pending(e.self.Name)
	}
	return disk.Write(n.tls().Cert, []byte(cert), disk.Public)
}

func (n Node) fetchCertificate(ctx context.Context, e enrolled) (pki.PEM, error) {
	if !e.apiReachable {
		return "", enrol.Pending(e.self.Name)
	}
	client, err := kube.Connect(&rest.Config{
		Host: "https://" + agentapi.Balancer, BearerToken: e.cluster.Credentials.Token, Timeout: kube.Timeout,
		TLSClientConfig: rest.TLSClientConfig{CAData: []byte(e.cluster.CA)},
	}, n.Transport)
	if err != nil {
		return "", err
	}
	name := n.Unit.Unit
	if masters := e.cluster.Secret.Model(); masters != "" && masters != n.ModelUUID {
		name = n.home()
	}
	return enrol.Fetch(ctx, client, name, e.self.Name)
}

// home is the unit's name to masters in another model.
func (n Node) home() juju.UnitName { return n.Unit.Unit.In(n.Model) }

// fits reports whether a certificate is for this node's key and present address.
func (n Node) fits(pem pki.PEM, addr netip.Addr) bool {
	cert, err := pem.Certificate()
	return err == nil && cert.VerifyHostname(addr.String()) == nil && pki.Certifies(pem, n.tls().Key)
}
