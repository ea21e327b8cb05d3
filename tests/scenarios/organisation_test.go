//go:build scenario

package scenarios

import (
	"encoding/json"
	"errors"
	"path/filepath"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"leadline/cmd/juju-leadline/model"
	"leadline/lib/base/pki"
	"leadline/lib/interfaces/tlscerts"
)

const certifiedName = "k8s.example.org"

// organisation is a root and an intermediate, as openssl makes them, in a folder.
type organisation struct {
	*cluster
	folder string
}

// newOrganisation takes the arguments with which openssl prints the intermediate's key.
func (c *cluster) newOrganisation(name, makeKey string) organisation {
	o := organisation{c, c.t.TempDir()}
	o.sh(`openssl req -x509 -newkey rsa:2048 -nodes -keyout root.key -out root.crt -days 3650 -subj "/CN=$1 root"
openssl $2 >ca.key
openssl req -x509 -key ca.key -out ca.crt -days 1000 -subj "/CN=$1 issuing" -CA root.crt -CAkey root.key -addext basicConstraints=critical,CA:true,pathlen:0
openssl req -x509 -newkey rsa:2048 -nodes -keyout other.key -out other.crt -subj /O=system:masters/CN=front-proxy-client -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:false -addext extendedKeyUsage=clientAuth
cat ca.crt >>other.crt`, name, makeKey)
	return o
}

func (o organisation) sh(script string, args ...string) string {
	o.t.Helper()
	return o.exec("sh", append([]string{"-ec", `cd "$0"; ` + script, o.folder}, args...)...)
}

func (o organisation) file(name string) string { return filepath.Join(o.folder, name) }

// get calls the API by a name, and trusts only the organisation's root.
func (o organisation) get(name, path string, args ...string) (string, error) {
	return o.tryExec("", "curl", append(args, "--silent", "--show-error", "--noproxy", "*", "--cacert", o.file("root.crt"),
		"--resolve", name+":6443:"+o.address(0), "https://"+name+":6443"+path)...)
}

func (o organisation) waitVouches(name string) {
	o.t.Helper()
	o.eventually("a certificate for "+name+" that chains to the organisation", unhurried, func() error {
		answer, err := o.get(name, "/readyz")
		return contains(answer, err, "ok")
	})
	o.waitActive()
	answer, err := o.get(name, "/api/v1/secrets", "--cert", o.file("other.crt"), "--key", o.file("other.key"), "--header", "X-Remote-User: boss")
	o.must(contains(answer, err, `"code": 401`))
	file, _ := o.fetchKubeconfig()
	config, err := clientcmd.LoadFromFile(file)
	o.must(err)
	for _, cluster := range config.Clusters {
		o.wantIn(string(cluster.CertificateAuthorityData), o.sh("cat root.crt"))
	}
	o.kubectl("--kubeconfig", file, "--certificate-authority", o.file("root.crt"), "get", "nodes")
}

// answer plays a provider: it signs the master's request as Canonical's library lays the answer out.
func (o organisation) answer() {
	o.t.Helper()
	var requests []struct {
		Request string `json:"certificate_signing_request"`
	}
	o.eventually("the master's request", unhurried, func() error {
		text, err := o.tryExec("", "juju", "exec", "--unit", "provider/0", "--", `relation-get -r "$(relation-ids certificates)" certificate_signing_requests `+master)
		return errors.Join(err, json.Unmarshal([]byte(text), &requests))
	})
	cert := o.sh(`echo "$1" | openssl x509 -req -CA ca.crt -CAkey ca.key -days 90 -copy_extensions copy`, requests[0].Request)
	answers, err := json.Marshal([]tlscerts.Answer{{
		Request: pki.PEM(requests[0].Request), Certificate: pki.PEM(cert), CA: pki.PEM(o.sh("cat ca.crt")),
		Chain: []pki.PEM{pki.PEM(cert), pki.PEM(o.sh("cat ca.crt")), pki.PEM(o.sh("cat root.crt"))},
	}})
	o.must(err)
	o.juju("exec", "--unit", "provider/0", "--", `relation-set -r "$(relation-ids certificates)" --app certificates='`+string(answers)+`'`)
}

func TestLongTheAPIChainsToAnOrganisationsCA(t *testing.T) {
	c := orReused(t, labCore)
	c.spoil()
	podsGap := c.startCaller(1)
	first := c.newOrganisation("First", "genrsa 2048")
	secret := c.addSecret("ca", "certificate#file="+first.file("ca.crt"), "ca-chain#file="+first.file("root.crt"), "private-key#file="+first.file("root.key"))
	c.juju("config", "kubernetes-master", "api-ca="+secret, "extra_sans="+certifiedName)
	c.waitStatus(master, model.Blocked, unhurried, "juju grant-secret")
	c.juju("update-secret", "ca", "certificate#file="+first.file("ca.crt"), "private-key#file="+first.file("other.key"))
	c.juju("grant-secret", "ca", "kubernetes-master")
	c.waitStatus(master, model.Blocked, unhurried, "its private-key is not the key of its certificate")
	for _, o := range []organisation{c.newOrganisation("ECDSA", "ecparam -genkey -name secp384r1"), c.newOrganisation("Ed25519", "genpkey -algorithm ed25519"), first} {
		c.juju("update-secret", "ca", "certificate#file="+o.file("ca.crt"), "ca-chain#file="+o.file("root.crt"), "private-key#file="+o.file("ca.key"))
		o.waitVouches(certifiedName)
	}
	c.wantIn(c.run(master, "inventory")["certificates"], "First issuing", "First root", "RSA 2048")

	second := c.newOrganisation("Second", "genrsa 2048")
	const provider = "{name: provider, summary: s, description: d, provides: {certificates: {interface: tls-certificates}}}"
	c.juju("deploy", c.shellCharm(provider, "status-set active"), "--base", "ubuntu@22.04", "--to", "1")
	c.juju("integrate", "provider", "kubernetes-master")
	c.waitStatus(master, model.Blocked, unhurried, "both api-ca and the certificates relation")
	c.juju("config", "kubernetes-master", "--reset", "api-ca")
	c.waitStatus(master, model.Active, unhurried, "provider has yet to certify "+certifiedName)
	second.answer()
	second.waitVouches(certifiedName)

	file, _ := c.fetchKubeconfig()
	c.juju("remove-application", "--no-prompt", "provider")
	c.eventually("the end of the organisation's files", unhurried, func() error {
		_, err := c.tryOn(0, "! ls "+masterPKI+"/outside*")
		return err
	})
	c.waitActive()
	c.kubectl("--kubeconfig", file, "get", "nodes")
	if gap := podsGap(); gap > 30*time.Second {
		t.Errorf("a pod lost the API for %s, which is longer than a restart", gap)
	}
}
