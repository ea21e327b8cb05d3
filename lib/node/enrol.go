package node

import (
	"context"
	"errors"

	"k8s.io/client-go/rest"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/disk"
	"leadline/lib/base/flags"
	"leadline/lib/base/pki"
	"leadline/lib/base/reason"
	"leadline/lib/kube"
	"leadline/lib/node/enrol"
)

// Enrolled is the flags.Flag.Started of Enrol.
func (n *Node) Enrolled() bool { return disk.Exists(n.tls().Cert) }

// Enrol is the step that fetches the node's certificate, and each renewal of it.
func (n *Node) Enrol(ctx context.Context) error {
	kubeconfig, err := kube.LocalKubeconfig(agentapi.Balancer, n.tls())
	if err != nil {
		return err
	}
	if err := disk.Write(kube.KubeconfigFile(n.Paths, identity), kubeconfig, disk.Private); err != nil {
		return err
	}
	fetchErr := n.takeCertificate(ctx)
	cert, err := pki.Read(n.tls().Cert)
	switch {
	case err != nil || cert == "":
		return errors.Join(err, fetchErr)
	case !n.fits(cert), fetchErr != nil && reason.Of(fetchErr).Level == reason.LevelBlocked:
		return flags.Usable(errors.Join(fetchErr, enrol.Pending(n.Member.Node)))
	default:
		// The API may be away just now: the certificate in hand serves.
		return flags.Usable(pki.CheckExpiry("node's certificate", cert, n.Now()))
	}
}

func (n *Node) takeCertificate(ctx context.Context) error {
	cert, err := n.fetchCertificate(ctx)
	if err != nil {
		return err
	}
	if !n.fits(cert) {
		return enrol.Pending(n.Member.Node)
	}
	return disk.Write(n.tls().Cert, []byte(cert), disk.Public)
}

func (n *Node) fetchCertificate(ctx context.Context) (pki.PEM, error) {
	switch {
	case !n.apiReachable:
		return "", enrol.Pending(n.Member.Node)
	case n.Signed != "":
		return n.Signed, nil
	}
	client, err := kube.New(&rest.Config{
		Host: "https://" + agentapi.Balancer, BearerToken: n.Credentials.Token, Timeout: kube.Timeout, Transport: n.Transport,
		TLSClientConfig: rest.TLSClientConfig{CAData: []byte(n.Cluster.CA)},
	})
	if err != nil {
		return "", err
	}
	return enrol.Fetch(ctx, client, n.Unit.Unit, n.Member.Node)
}

// fits reports whether a certificate is for this node's key and present address.
func (n *Node) fits(pem pki.PEM) bool {
	cert, err := pem.Certificate()
	return err == nil && cert.VerifyHostname(n.Member.Addr.String()) == nil && pki.Certifies(pem, n.tls().Key)
}
