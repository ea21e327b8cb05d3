//go:build scenario

package scenarios

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"leadline/lib/base/pki"
	"leadline/lib/base/stored"
	"leadline/lib/controlplane"
	"leadline/tests/lab"
)

func ownSecret[T any](c *cluster, unit, label string) T {
	c.t.Helper()
	var fields map[string]string
	c.must(json.Unmarshal([]byte(c.exec("juju", "exec", "--unit", unit, "--", "secret-get --format=json --label "+label)), &fields))
	value, err := stored.Decode[T](label, []byte(fields["value"]+fields["value-2"]))
	c.must(err)
	return value
}

// expired returns a certificate as it would be had it run out yesterday, or "" if it is a CA's or another authority's.
func (c *cluster) expired(text pki.PEM, by pki.Authority) string {
	cert, certErr := text.Certificate()
	ca, caErr := by.Cert.Certificate()
	key, keyErr := by.Key.Key()
	c.must(errors.Join(certErr, caErr, keyErr))
	if cert.IsCA || cert.CheckSignatureFrom(ca) != nil {
		return ""
	}
	cert.NotBefore, cert.NotAfter = time.Now().AddDate(-1, 0, -1), time.Now().AddDate(0, 0, -1)
	der, err := x509.CreateCertificate(rand.Reader, cert, ca, cert.PublicKey, key)
	c.must(err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

// TestLongReturnsWithExpiredCertificates ages the certificates, since the lab shares its host's clock.
func TestLongReturnsWithExpiredCertificates(t *testing.T) {
	c := labCore(t)
	c.kubectl("create", "configmap", "older")
	keys := ownSecret[controlplane.Keys](c, master, string(controlplane.KeysSecret))
	authorities := []pki.Authority{keys.CA.Authority, keys.FrontProxy.Authority, ownSecret[pki.Authority](c, "etcd/0", "etcd-ca")}
	scripts := map[lab.ID]string{}
	for machine := range lab.ID(2) {
		for file := range strings.FieldsSeq(c.on(machine, "ls /etc/leadline/*/pki/*.crt")) {
			current := pki.PEM(c.on(machine, "cat "+file))
			for _, authority := range authorities {
				if aged := c.expired(current, authority); aged != "" {
					scripts[machine] += fmt.Sprintf("echo '%s' >%s\n", aged, file)
				}
			}
		}
	}
	c.wantIn(scripts[0], "kube-apiserver.crt", "member.crt", "etcd-client.crt")
	c.wantIn(scripts[1], "node.crt")
	for machine, script := range scripts {
		// With Juju's agent stopped, no hook renews them before the power goes.
		c.on(machine, "systemctl stop jujud-machine-"+machine.String()+"\n"+script)
		c.powerOff(machine)
	}
	c.powerOn(0)
	c.powerOn(1)
	c.eventually("the data, through new certificates", unhurried, func() error {
		_, err := c.tryKubectl("delete", "configmap", "older")
		return err
	})
	c.waitActive()
	c.smokeTest()
}

// TestCoreRestartsAKubeletThatReadABadCertificate gets the very same certificate back, so no setting has changed.
func TestCoreRestartsAKubeletThatReadABadCertificate(t *testing.T) {
	c := labCore(t)
	const file = workerPKI + "/node.crt"
	good := c.on(1, "cat "+file)
	aged := c.expired(pki.PEM(good), ownSecret[controlplane.Keys](c, master, string(controlplane.KeysSecret)).CA.Authority)
	serves := func(want int) func() error {
		return func() error {
			const call = "curl -s -o /dev/null -m 5 --cacert " + workerPKI + "/ca.crt https://10.77.0.12:10250/healthz; echo $?"
			if got := strings.TrimSpace(c.on(1, call)); got != strconv.Itoa(want) {
				return fmt.Errorf("curl exits with %s, want %d", got, want)
			}
			return nil
		}
	}
	c.on(1, fmt.Sprintf("systemctl stop jujud-machine-1\necho '%s' >%s\nkill %s", aged, file, c.pids(1, "kubelet")))
	const curlDistrusts = 60
	c.eventually("kubelet to serve the expired certificate", unhurried, serves(curlDistrusts))
	c.on(1, "systemctl start jujud-machine-1")
	c.eventually("kubelet to serve the valid one", time.Minute, serves(0))
	c.wantIn(c.on(1, "cat "+file), good)
	c.waitActive()
}
