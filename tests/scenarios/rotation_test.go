//go:build scenario

package scenarios

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"leadline/cmd/juju-leadline/model"
	"leadline/lib/base/pki"
	"leadline/lib/base/stored"
	"leadline/lib/controlplane"
	"leadline/lib/etcd/etcdunit"
	"leadline/lib/juju"
	"leadline/tests/lab"
)

const (
	rotationLimit = 15 * time.Minute
	masterPKI     = "/etc/leadline/master/pki"
	etcdPKI       = "/etc/leadline/etcd/pki"
)

// callerManifest takes the pod's node and its image.
const callerManifest = `apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: caller}}
- {apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token, metadata: {name: caller, annotations: {kubernetes.io/service-account.name: caller}}}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata: {name: caller}
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
  subjects: [{kind: ServiceAccount, name: caller}]
- apiVersion: v1
  kind: Pod
  metadata: {name: caller}
  spec:
    nodeName: %s
    serviceAccountName: caller
    containers: [{name: caller, image: %q, command: [/caller], volumeMounts: [{name: program, mountPath: /caller}]}]
    volumes: [{name: program, hostPath: {path: /opt/caller}}]
`

// startCaller runs a pod that keeps calling the API. What it returns gives the longest time so far in which that got no answer.
func (c *cluster) startCaller(machine lab.ID) (longestGap func() time.Duration) {
	c.t.Helper()
	c.copyTo(machine, filepath.Join(suite.checkout, "build", "tools", "caller"), "/opt/caller")
	c.on(machine, "chmod 755 /opt/caller")
	c.apply(fmt.Sprintf(callerManifest, c.nodeOn(machine), c.smokeImage()))
	c.kubectl("wait", "--for=condition=Ready", "--timeout=2m", "pod/caller")
	return func() (gap time.Duration) {
		c.t.Helper()
		now := time.Now()
		var answers []time.Time
		for line := range strings.Lines(c.kubectl("logs", "caller")) {
			if milliseconds, err := strconv.ParseInt(strings.TrimSpace(line), 10, 64); err == nil {
				answers = append(answers, time.UnixMilli(milliseconds))
			}
		}
		if restarts := c.kubectl("get", "pod/caller", "--output=jsonpath={..restartCount}"); len(answers) == 0 || restarts != "0" {
			c.t.Fatalf("the pod has had %d answers and %s restarts", len(answers), restarts)
		}
		answers = append(answers, now)
		for i := range answers[1:] {
			gap = max(gap, answers[i+1].Sub(answers[i]))
		}
		return gap
	}
}

// rotateAll begins all three rotations.
func (c *cluster) rotateAll() {
	c.t.Helper()
	c.run(leader, "rotate-ca")
	c.run(leader, "rotate-keys")
	c.run("etcd/leader", "rotate-ca")
}

// waitRotated waits until the rotations have ended, by what their secrets say.
func (c *cluster) waitRotated() {
	c.t.Helper()
	for more := true; more; {
		c.waitFor("the end of the rotations", rotationLimit, func(status model.Status) error {
			for _, unit := range status.Units() {
				if unit.State != model.Active || strings.Contains(unit.Message, "counts until") {
					return fmt.Errorf("%s", unit)
				}
			}
			return nil
		})
		r := ownSecret[controlplane.Keys](c, leader, string(controlplane.KeysSecret)).Rotations
		more = r.CA.Running() || r.Keys.Running() || ownSecret[etcdunit.Authority](c, "etcd/leader", string(etcdunit.AuthoritySecret)).Rotation.Running()
	}
	c.restConfig() // The lab's own kubeconfig has ended, and the masters must hear of the next.
	c.waitActive()
	c.waitAdmitted(c.clientset())
}

// waitMetrics waits for an answer through the aggregation layer, which metrics-server has from the kubelets.
func (c *cluster) waitMetrics() {
	c.t.Helper()
	c.eventually("the nodes' metrics", settleLimit, func() error {
		top, err := c.tryKubectl("top", "nodes")
		if err == nil && strings.Contains(top, "<unknown>") {
			err = errors.New(top)
		}
		return err
	})
}

// oldTrust is a master's copy of its certificates, its keys and a token, which lies in /root/old.
type oldTrust struct {
	*cluster
	machine lab.ID
}

func (c *cluster) copyTrust(machine lab.ID) oldTrust {
	c.on(machine, "mkdir -p /root/old && cp -r "+masterPKI+"/. /root/old && cp -r "+etcdPKI+" /root/old/etcd && kubectl create token caller --duration=24h >/root/old/token")
	return oldTrust{c, machine}
}

// admissions returns, for each server, whether it lets the old credential in.
func (o oldTrust) admissions(etcdMachines, nodeMachines []lab.ID) map[string]bool {
	o.t.Helper()
	as := func(name string) string {
		return fmt.Sprintf("--cert /root/old/%[1]s.crt --key /root/old/%[1]s.key", name)
	}
	const asProxy = " -H 'X-Remote-User: boss' -H 'X-Remote-Group: system:masters'"
	metrics := "https://" + o.kubectl("--namespace=kube-system", "get", "service/metrics-server", "--output=jsonpath={.spec.clusterIP}") + "/apis/metrics.k8s.io/v1beta1/nodes"
	calls := map[string]string{
		"metrics-server, a client":  as("admin") + " " + metrics,
		"metrics-server, the proxy": as("front-proxy-client") + asProxy + " " + metrics,
	}
	for _, machine := range etcdMachines {
		at, api := "https://"+o.address(machine), "https://"+o.address(machine)+":6443/api/v1/namespaces/default/pods"
		calls["the API on "+machine.String()+", a client"] = as("admin") + " " + api
		calls["the API on "+machine.String()+", the proxy"] = as("front-proxy-client") + asProxy + " " + api
		calls["the API on "+machine.String()+", a token"] = `-H "Authorization: Bearer $(cat /root/old/token)" ` + api
		calls["etcd on "+machine.String()] = as("etcd/admin") + " " + at + ":2379/version"
		calls["etcd's peer port on "+machine.String()] = as("etcd/member") + " " + at + ":2380/version"
	}
	for _, machine := range nodeMachines {
		calls["kubelet on "+machine.String()] = as("kubelet-client") + " https://" + o.address(machine) + ":10250/pods"
	}
	admitted := map[string]bool{}
	for server, call := range calls {
		// 35, 55 and 56 are how curl tells of a handshake that the server ends.
		code := o.on(o.machine, "curl -sk --http1.1 -m 10 -o /dev/null -w '%{http_code}' "+call+"; echo \" $?\"")
		if !regexp.MustCompile(`^(200 0|40[13] 0|000 (35|55|56))$`).MatchString(code) {
			o.t.Errorf("%s neither admits nor refuses: %s", server, code)
		}
		admitted[server] = code == "200 0"
	}
	return admitted
}

func (o oldTrust) want(admitted bool, etcdMachines, nodeMachines []lab.ID) {
	o.t.Helper()
	o.waitMetrics()
	for server, got := range o.admissions(etcdMachines, nodeMachines) {
		if got != admitted {
			o.t.Errorf("%s: the old credential is let in: %t", server, got)
		}
	}
}

// wantSecretsUnder reads etcd itself.
func (c *cluster) wantSecretsUnder(machine lab.ID, key string) {
	c.t.Helper()
	c.eventually("every Secret under "+key, unhurried, func() error {
		keys, err := c.tryOn(machine, "etcdctl get --prefix /registry/secrets/ | grep -ao 'k8s:enc:secretbox:v1:key[0-9]*' | sort -u | cut -d: -f5")
		if err == nil && keys != key {
			err = fmt.Errorf("they are under %q", keys)
		}
		return err
	})
}

// writerWith returns one that calls the API's virtual address as a kubeconfig says.
func (c *cluster) writerWith(file string) *writer {
	c.t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", file)
	c.must(err)
	config.Dial, config.Timeout, config.QPS, config.NextProtos = c.lab.Dial, time.Second, -1, []string{"http/1.1"}
	client, err := kubernetes.NewForConfig(config)
	c.must(err)
	c.waitAdmitted(client)
	return &writer{client: client, last: time.Now(), attempts: int(time.Now().Unix())}
}

// TestHARotatesBothCAsAndBothKeys pulls the plug of the leading master's machine in the second phase.
func TestHARotatesBothCAsAndBothKeys(t *testing.T) {
	const longestGap = 5 * time.Second
	c := orReused(t, func(testing.TB) *cluster { return ha(t) })
	c.spoil()
	c.juju("config", "kubernetes-master", "api-vip="+apiAddress)
	c.holderOf(0, 1, 2)
	c.waitActive()
	victim, err := lab.ParseID(c.unit(leader).Machine)
	c.must(err)
	survivor, planes, nodes := (victim+1)%masters, []lab.ID{0, 1, 2}, []lab.ID{0, 1, 2, 3, 4}
	c.on(survivor, "for n in $(seq 120); do kubectl create secret generic many-$n --from-literal=n=$n --dry-run=client -o yaml; echo ---; done | kubectl apply -f -")
	podsGap := c.startCaller(3)
	old := c.copyTrust(survivor)
	old.want(true, planes, nodes)

	began := time.Now()
	c.run(leader, "rotate-ca")
	file, _ := c.fetchKubeconfig()
	w := c.writerWith(file)
	stop := c.steadily(w.write)
	c.run(leader, "rotate-keys")
	c.run("etcd/leader", "rotate-ca")
	c.waitStatus(leader, model.Maintenance, rotationLimit, "phase 2 of 3 (reissue)")
	off, _ := c.unitsOn(victim)
	c.powerOff(victim)
	c.waitFor("a new leader that names "+off, settleLimit, func(status model.Status) error {
		if unit, _ := status.Unit(leader); unit.Name == off || !strings.Contains(unit.Message, "phase 2 of 3 (reissue): waiting for "+off) {
			return fmt.Errorf("the leader is %s", unit)
		}
		return nil
	})
	c.powerOn(victim)
	c.waitRotated()
	stop()

	writersGap, podGap := max(w.longestGap, time.Since(w.last)), podsGap()
	t.Logf("the rotations took %.0f s; the longest gap was %.1f s for the writer, and %.1f s for the pod", time.Since(began).Seconds(), writersGap.Seconds(), podGap.Seconds())
	if max(writersGap, podGap) > longestGap {
		t.Errorf("a gap was over %s", longestGap)
	}
	c.wantWritten(c.clientset(), w.acknowledged)
	c.wantSecretsUnder(survivor, "key2")
	old.want(false, planes, nodes)
	c.on(survivor, `kubectl --kubeconfig=/dev/null --server=https://127.0.0.1:6443 --certificate-authority=`+masterPKI+`/ca.crt --token="$(kubectl get secret caller -o jsonpath={.data.token} | base64 -d)" get pods`)
	c.waitStatus(leader, model.Active, settleLimit, "the old CA lives on in pod default/caller")
	c.kubectl("delete", "pod/caller", "--now")
	c.waitFor("the end of that note", settleLimit, func(status model.Status) error {
		if unit, _ := status.Unit(leader); strings.Contains(unit.Message, "old CA") {
			return fmt.Errorf("%s", unit)
		}
		return nil
	})
	c.smokeTest()
}

// TestLongSnapshotsOutliveARotation restores one from before it and one from after it, in place and in a new model.
func TestLongSnapshotsOutliveARotation(t *testing.T) {
	c := orReused(t, labCore)
	c.spoil()
	c.keepSecret()
	c.startCaller(1)
	user, _ := c.fetchKubeconfig("--user", "al", "--role", "view")
	c.waitAdmitted(c.clientWith(user, 0))
	before, old := backUp(c), c.copyTrust(0)
	c.rotateAll()
	c.waitRotated()

	c.waitStatus(master, model.Active, unhurried, "run export-keys")
	c.wantIn(c.run(master, "user-list")["table"], "ended by rotate-keys")
	c.waitRefused(c.clientWith(user, 0))
	user, _ = c.fetchKubeconfig("--user", "al", "--renew")
	c.waitAdmitted(c.clientWith(user, 0))
	taken := c.run("etcd/0", "snapshot", "target=/home/ubuntu")
	c.wantIn(taken["warning"], "export-keys")
	after := filepath.Join(t.TempDir(), "after.db")
	c.juju("scp", "etcd/0:"+taken["path"], after)
	latest := c.tempFile("keys", c.run(leader, "export-keys", "secret="+before.secret)["keys"])

	c.kubectl("delete", "secret", "precious")
	c.restore(before.snapshot)
	c.wantSecretsUnder(0, "key2")
	old.want(false, []lab.ID{0}, []lab.ID{0, 1})
	c.disconnect()

	c = fresh(t, 2)
	secret := c.addSecret("keys", "keys#file="+before.keys, "passphrase#file="+before.passphrase)
	c.deploy("kubernetes-core", "--overlay", c.tempFile("restore.yaml", "applications: {kubernetes-master: {options: {restore-keys: '"+secret+"'}}}\n"))
	c.waitStatus("etcd/0", model.Active, settleLimit)
	c.juju("scp", after, "etcd/0:snapshot.db")
	c.run("etcd/0", "restore", "file=/home/ubuntu/snapshot.db")
	c.juju("grant-secret", "keys", "kubernetes-master")
	c.waitStatus(master, model.Blocked, settleLimit, "etcd's data needs keys from the rotation of")
	c.juju("update-secret", "keys", "keys#file="+latest, "passphrase#file="+before.passphrase)
	c.waitActive()
	c.wantSecret()
	c.kubectl("delete", "secret", "precious")
	c.restore(before.snapshot, "foreign=true")
	c.smokeTest()
}

// TestLongLaterMastersFinishARotation forces a second one, and removes the masters' application in its second phase.
func TestLongLaterMastersFinishARotation(t *testing.T) {
	c := orReused(t, labCore)
	c.spoil()
	c.keepSecret()
	c.startCaller(1)
	c.run(leader, "rotate-ca")
	c.waitRotated()
	c.waitStatus(leader, model.Active, settleLimit, "the old CA lives on in pod default/caller")
	c.wantIn(c.runFails(leader, "rotate-ca"), "nothing was changed", "force=true")

	old := c.copyTrust(0)
	c.run(leader, "rotate-ca", "force=true")
	c.run(leader, "rotate-keys")
	c.run("etcd/leader", "rotate-ca")
	c.waitStatus(leader, model.Maintenance, rotationLimit, "phase 2 of 3 (reissue)")
	c.redeployMaster("etcd", "kubernetes-worker")
	c.waitRotated()
	c.wantSecret()
	c.wantSecretsUnder(0, "key2")
	old.want(false, []lab.ID{0}, []lab.ID{0, 1})
	c.smokeTest()
}

// aged returns a CA as it would be with 50 days left, which leaves no time for a grace.
func (c *cluster) aged(ca pki.Authority) pki.Authority {
	cert, certErr := ca.Cert.Certificate()
	key, keyErr := ca.Key.Key()
	c.must(errors.Join(certErr, keyErr))
	cert.NotAfter = time.Now().AddDate(0, 0, 50)
	der, err := x509.CreateCertificate(rand.Reader, cert, cert, cert.PublicKey, key)
	c.must(err)
	ca.Cert = pki.Encode(&x509.Certificate{Raw: der})
	return ca
}

func setOwnSecret[T any](c *cluster, unit string, label juju.Secret[T], value T) {
	c.t.Helper()
	data, err := stored.Encode(value)
	c.must(err)
	c.juju("exec", "--unit", unit, "--", fmt.Sprintf(`secret-set "$(secret-info-get --label %s | head -1 | tr -d :)" value#base64=%s`, label, base64.StdEncoding.EncodeToString(data)))
	c.updateStatus(unit)
}

// TestLongACANearItsEndIsReplacedUnasked ages the CAs, since the lab shares its host's clock.
func TestLongACANearItsEndIsReplacedUnasked(t *testing.T) {
	c := orReused(t, labCore)
	c.spoil()
	keys := ownSecret[controlplane.Keys](c, master, string(controlplane.KeysSecret))
	authority := ownSecret[etcdunit.Authority](c, "etcd/0", string(etcdunit.AuthoritySecret))
	keys.CA.Authority, authority.Authority = c.aged(keys.CA.Authority), c.aged(authority.Authority)
	setOwnSecret(c, master, controlplane.KeysSecret, keys)
	c.waitStatus(master, model.Maintenance, settleLimit, "rotating the CA")
	setOwnSecret(c, "etcd/0", etcdunit.AuthoritySecret, authority)
	c.waitStatus("etcd/0", model.Maintenance, settleLimit, "rotating etcd's CA")
	c.waitRotated()
	if listed, end := c.plugin("inventory", 0), time.Now().AddDate(0, 0, 50).UTC().Format(time.DateOnly); strings.Contains(listed, end) {
		t.Errorf("a CA that ends on %s is still in use", end)
	}
	c.smokeTest()
}

// restore puts a snapshot back on the core bundle, and waits for the Secret that it holds.
func (c *cluster) restore(snapshot string, params ...string) {
	c.t.Helper()
	apiServer := c.pids(0, "kube-apiserver")
	c.juju("scp", snapshot, "etcd/0:snapshot.db")
	c.run("etcd/0", "restore", append(params, "file=/home/ubuntu/snapshot.db")...)
	c.waitReplaced(0, "kube-apiserver", apiServer)
	c.waitActive()
	c.wantSecret()
}
