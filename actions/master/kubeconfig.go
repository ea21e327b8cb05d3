package master

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	execv1 "k8s.io/client-go/pkg/apis/clientauthentication/v1"
	"k8s.io/client-go/tools/clientcmd/api"

	"leadline/lib/base/flags"
	"leadline/lib/base/handover"
	"leadline/lib/base/pki"
	"leadline/lib/charm/unit"
	"leadline/lib/controlplane"
	"leadline/lib/juju"
	"leadline/lib/kube"
	"leadline/lib/kube/access"
)

// reveal is how kubectl gets a credential from the Juju secret $2 of the model $1.
const reveal = `juju show-secret --reveal --model "$1" "$2" | sed -n 's/^ *exec-credential: //p' | base64 -d`

var ownerPattern = regexp.MustCompile(`^[a-z0-9][a-z0-9.+_@-]{0,62}$`)

type kubeconfigParams struct {
	Name      string             `json:"name"`
	Recipient handover.Recipient `json:"recipient"`
}

// adminName is what the audit log and user-delete call a new kubeconfig.
func adminName(owner string) (string, error) {
	serial := strings.ToLower(rand.Text()[:6])
	if tidy(owner) == "" {
		return "admin:" + serial, nil
	}
	if !ownerPattern.MatchString(tidy(owner)) {
		return "", fmt.Errorf("%q is no name: use up to 63 letters and digits, with . + - _ or @ between them", owner)
	}
	return "admin:" + tidy(owner) + ":" + serial, nil
}

// getKubeconfig needs no API, and what it returns outlives a restore.
func getKubeconfig(ctx context.Context, u *unit.Unit) (juju.Results, error) {
	params, err := juju.Params[kubeconfigParams](ctx, u.Hook)
	if err != nil {
		return nil, err
	}
	name, err := adminName(params.Name)
	if err := cmp.Or(err, params.Recipient.Validate()); err != nil {
		return nil, err
	}
	keys, err := readKeys(ctx, u)
	if err != nil {
		return nil, err
	}
	issuer := keys.CA.Newest()
	cert, key, err := issuer.Issue(pki.Identity{Name: name, Groups: []string{kube.AdminGroup}, Client: true}, u.Now())
	if err != nil {
		return nil, err
	}
	ends := u.Now().Add(pki.Life)
	return credential{
		Grant:   access.Grant{Kind: access.Admin, ID: name, Name: name, Ends: ends, Issuer: issuer.Cert.Digest()},
		context: "admin", username: name, expires: ends,
		proof: execv1.ExecCredentialStatus{ClientCertificateData: string(cert), ClientKeyData: string(key)},
	}.handOver(ctx, u, params.Recipient)
}

// credential is what a person is about to get.
type credential struct {
	access.Grant
	// context ends the names in the kubeconfig.
	context string
	// namespace is the one that kubectl is to use, if not the default.
	namespace string
	// renews is set if the grant has had a credential before.
	renews   bool
	username string
	expires  time.Time
	proof    execv1.ExecCredentialStatus
}

// handOver lets the credential in, and returns results that are of no use to someone who can only read them.
func (c credential) handOver(ctx context.Context, u *unit.Unit, recipient handover.Recipient) (juju.Results, error) {
	grants, err := controlplane.OpenAccess(ctx, u)
	if grants == nil {
		return nil, err
	}
	name, cluster, err := describeCluster(ctx, u)
	if err != nil {
		return nil, err
	}
	name += "-" + c.context
	whole, err := kube.Kubeconfig(name, c.namespace, cluster, api.AuthInfo{
		Token: c.proof.Token, ClientCertificateData: []byte(c.proof.ClientCertificateData), ClientKeyData: []byte(c.proof.ClientKeyData),
	})
	if err != nil {
		return nil, err
	}
	results := juju.Results{"username": c.username, "expires": c.expires.UTC().Format(time.RFC3339)}
	if recipient == "" {
		c.InSecret = true
		secret, err := c.leave(ctx, u, whole)
		if err != nil {
			return nil, err
		}
		pointer, err := kube.Kubeconfig(name, c.namespace, cluster, api.AuthInfo{Exec: &api.ExecConfig{
			APIVersion: execv1.SchemeGroupVersion.String(), InteractiveMode: api.IfAvailableExecInteractiveMode,
			Command: "sh", Args: []string{"-c", reveal, "sh", u.ModelUUID, string(secret)},
		}})
		if err != nil {
			return nil, err
		}
		results["kubeconfig"], results["secret"] = string(pointer), string(secret)
	} else if results[handover.Result], err = recipient.Seal(whole); err != nil {
		return nil, err
	}
	if err := grants.Record(ctx, c.Grant); err != nil {
		return nil, err
	}
	return results, nil
}

// leave puts the credential in a Juju secret, in a form for people and one for kubectl.
func (c credential) leave(ctx context.Context, u *unit.Unit, kubeconfig []byte) (juju.SecretID, error) {
	answer, err := json.Marshal(execv1.ExecCredential{
		TypeMeta: metav1.TypeMeta{APIVersion: execv1.SchemeGroupVersion.String(), Kind: "ExecCredential"}, Status: &c.proof,
	})
	if err != nil {
		return "", err
	}
	fields := map[string]string{"kubeconfig": string(kubeconfig), "exec-credential": base64.StdEncoding.EncodeToString(answer)}
	if c.renews {
		return u.RenewSecret(ctx, c.RenewalLabel(), fields)
	}
	return u.LeaveSecret(ctx, c.SecretLabel(), fields)
}

// describeCluster returns the cluster as a kubeconfig describes it. Its name holds the
// model's UUID, so that the files of two clusters merge.
func describeCluster(ctx context.Context, u *unit.Unit) (name string, cluster api.Cluster, err error) {
	keys, err := readKeys(ctx, u)
	if err != nil {
		return "", cluster, err
	}
	settings, err := unit.ReadSettings[controlplane.Options](ctx, u)
	if !flags.Serves(err) {
		return "", cluster, err
	}
	host, err := controlplane.PublicHost(ctx, u)
	if err != nil {
		return "", cluster, err
	}
	certificate := controlplane.OutsideCertificate(u, settings, keys.Identity, host)
	if len(settings.Outside) > 0 {
		host = settings.Outside[0]
	} else if settings.APIAddress.IsValid() {
		host = settings.APIAddress.String()
	}
	cluster.Server = "https://" + net.JoinHostPort(host, strconv.Itoa(kube.APIPort))
	root, err := certificate.Root()
	// With both CAs it works whichever certificate a master shows.
	cluster.CertificateAuthorityData = []byte(keys.CA.Bundle() + root)
	if served := certificate.Served(); len(served) > 0 && !slices.Contains(served, host) {
		cluster.TLSServerName = certificate.Names[0]
	}
	return fmt.Sprintf("%s-%.8s", cmp.Or(settings.Identity.Name, u.Model), u.ModelUUID), cluster, err
}

func readKeys(ctx context.Context, u *unit.Unit) (controlplane.Keys, error) {
	keys, found, err := controlplane.KeysSecret.Read(ctx, u.Hook)
	if err == nil && !found {
		err = errors.New("the cluster does not exist yet: see juju status")
	}
	return keys, err
}
