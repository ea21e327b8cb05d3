package master

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"

	"k8s.io/client-go/tools/clientcmd/api"

	"leadline/lib/controlplane"
	"leadline/lib/flags"
	"leadline/lib/juju"
	"leadline/lib/kube"
	"leadline/lib/pki"
	"leadline/lib/unit"
)

func getKubeconfig(ctx context.Context, u *unit.Unit) (juju.Results, error) {
	keys, err := readKeys(ctx, u)
	if err != nil {
		return nil, err
	}
	cert, key, err := keys.CA.Issue(pki.Identity{Name: "admin", Groups: []string{kube.AdminGroup}, Client: true}, u.Now())
	if err != nil {
		return nil, err
	}
	kubeconfig, err := userKubeconfig(ctx, u, "admin", api.AuthInfo{ClientCertificateData: []byte(cert), ClientKeyData: []byte(key)})
	return juju.Results{"kubeconfig": kubeconfig}, err
}

// userKubeconfig returns a kubeconfig for use from outside. Its names hold the
// model's UUID, so that the files of two clusters merge.
func userKubeconfig(ctx context.Context, u *unit.Unit, user string, auth api.AuthInfo) (string, error) {
	keys, err := readKeys(ctx, u)
	if err != nil {
		return "", err
	}
	settings, err := unit.ReadSettings[controlplane.Options](ctx, u)
	if !flags.Serves(err) {
		return "", err
	}
	host, err := u.PublicAddress(ctx)
	if err != nil {
		return "", err
	}
	if len(settings.Outside) > 0 {
		host = settings.Outside[0]
	}
	name := fmt.Sprintf("%s-%.8s-%s", cmp.Or(settings.Identity.Name, u.Model), u.ModelUUID, user)
	kubeconfig, err := kube.Kubeconfig(name, api.Cluster{
		Server: "https://" + net.JoinHostPort(host, strconv.Itoa(kube.APIPort)), CertificateAuthorityData: []byte(keys.CA.Cert),
	}, auth)
	return string(kubeconfig), err
}

func readKeys(ctx context.Context, u *unit.Unit) (controlplane.Keys, error) {
	keys, found, err := controlplane.KeysSecret.Read(ctx, u.Hook)
	if err == nil && !found {
		err = errors.New("the cluster does not exist yet: see juju status")
	}
	return keys, err
}
