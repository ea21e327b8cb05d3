//go:build scenario

package scenarios

import (
	"fmt"
	"strings"
	"testing"

	"leadline/lib/kube"
	"leadline/tests/lab"
)

const (
	workerPKI = "/etc/leadline/worker/pki"
	// asWorker is curl with all that a worker holds, printing the status code last.
	asWorker = "curl -sS -m 5 -w '%{http_code}' --cacert " + workerPKI + "/ca.crt --cert " + workerPKI + "/node.crt --key " + workerPKI + "/node.key "
	asNobody = "curl -sS -m 5 -o /dev/null -w '%{http_code}' --cacert " + workerPKI + "/ca.crt "
)

// served returns the URL of a port of a machine's node.
func (c *cluster) served(machine lab.ID, port int) string {
	c.t.Helper()
	return fmt.Sprintf("https://%s:%d", c.nodeAddress(machine), port)
}

func TestCoreRefusesStrangers(t *testing.T) {
	c := core(t)
	api := c.served(0, kube.APIPort)
	for url, want := range map[string]string{
		api + "/readyz":                         "200",
		api + "/livez":                          "200",
		api + "/version":                        "401",
		api + "/api/v1/nodes":                   "401",
		c.served(0, kube.KubeletPort) + "/pods": "401",
		c.served(1, kube.KubeletPort) + "/pods": "401",
	} {
		if got := c.on(1, asNobody+url); got != want {
			t.Errorf("%s answers a stranger with %s, want %s", url, got, want)
		}
	}
	c.wantIn(c.kubectl("get", "configmap", "-n", "kube-system", "extension-apiserver-authentication", "-o", "yaml"), "requestheader-client-ca-file", "front-proxy-client")
}

// registration returns curl's arguments for creating a Node.
func (c *cluster) registration(node string) string {
	c.t.Helper()
	return fmt.Sprintf(`-H 'Content-Type: application/json' -d '{"metadata":{"name":%q}}' %s/api/v1/nodes`, node, c.served(0, kube.APIPort))
}

func TestCoreConfinesWorkers(t *testing.T) {
	c := core(t)
	c.kubectl("create", "secret", "generic", "unrelated", "--from-literal=password=correct-horse-battery")
	t.Cleanup(func() { _, _ = c.tryKubectl("delete", "secret", "unrelated") })

	const patch = `-X PATCH -H 'Content-Type: application/merge-patch+json' -d '{"metadata":{"annotations":{"a":"b"}}}' `
	api, own, other := c.served(0, kube.APIPort), c.nodeOn(1), c.nodeOn(0)
	for request, want := range map[string]string{
		api + "/api/v1/nodes/" + own:                                      "200",
		api + "/api/v1/namespaces/default/secrets/unrelated":              "403",
		api + "/api/v1/namespaces/leadline-enrolment/configmaps/" + other: "403",
		api + "/api/v1/nodes/" + other + "/proxy/pods":                    "403",
		patch + api + "/api/v1/nodes/" + other:                            "403",
		c.served(0, kube.KubeletPort) + "/pods":                           "403",
	} {
		if got := c.on(1, asWorker+request); !strings.HasSuffix(got, want) {
			t.Errorf("a worker's %s is answered with %s, want %s", request, got, want)
		}
	}
	c.wantIn(c.on(1, asWorker+c.registration(own)), "only a master registers a node")
	if out, err := c.tryOn(1, asWorker+"--insecure "+c.served(0, 2379)+"/version"); err == nil {
		t.Errorf("etcd answers a worker: %s", out)
	}

	atRest := c.on(0, "etcdctl get /registry/secrets/default/unrelated --print-value-only | tr -cd '[:print:]'")
	if !strings.HasPrefix(atRest, "k8s:enc:secretbox:") || strings.Contains(atRest, "correct-horse") {
		t.Errorf("a Secret is stored as %q", atRest)
	}
}

func TestCoreKeepsKeysToItself(t *testing.T) {
	c := core(t)
	// The second line of each key, the encryption key, the enrolment token and the probe key.
	secrets := strings.Fields(c.on(0, `find /etc/leadline -name '*.key' -exec sed -n 2p {} ';'
		sed -n 's/.*secret: "\(.*\)".*/\1/p' /etc/leadline/master/encryption.yaml
		kubectl get secret -n kube-system --field-selector type=bootstrap.kubernetes.io/token -o 'jsonpath={.items[0].data.token-secret}' | base64 -d; echo
		sed 's/.*"probe-key":"\([^"]*\)".*/\1/' /var/lib/leadline/master/plan.json`))
	if len(secrets) < 12 {
		t.Fatalf("found only %d secrets to look for", len(secrets))
	}
	seen := map[string]string{
		"debug-log":     c.juju("debug-log", "--replay", "--no-tail"),
		"status":        c.juju("status", "--format=yaml"),
		"relation data": c.juju("show-unit", master, worker0, "etcd/0"),
		"explain":       c.run(master, "explain")["settings.kube-apiserver"],
	}
	for machine := range lab.ID(2) {
		seen["journal and command lines of machine "+machine.String()] = c.on(machine, "journalctl --no-pager; ps -eww -o args")
		if open := c.on(machine, `grep -rlE 'PRIVATE KEY|secretbox|probe-key' /etc/leadline /var/lib/leadline/*/*.json | xargs stat -c '%a %n' | grep -v '^600 ' || true`); open != "" {
			t.Errorf("others can read keys on machine %s:\n%s", machine, open)
		}
	}
	for where, text := range seen {
		for i, secret := range secrets {
			// The start of a key's DER is the same in all keys, so the whole line is compared.
			if strings.Contains(text, secret) {
				t.Errorf("secret %d is in the %s", i, where)
			}
		}
	}
}
