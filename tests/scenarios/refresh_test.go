//go:build scenario

package scenarios

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"leadline/cmd/juju-leadline/model"
	"leadline/lib/kube"
	"leadline/tests/lab"
)

// firstRelease is where `make first-release` builds the charms and payloads that users began with.
const firstRelease = "./build/first-release"

const refreshPolicy = `apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: keeper}
spec:
  podSelector: {matchLabels: {app: keeper}}
  ingress: [{from: [{podSelector: {matchLabels: {app: friend}}}]}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: asker}
spec:
  podSelector: {matchLabels: {app: asker}}
  policyTypes: [Egress]
  egress: [{ports: [{port: 1053, protocol: UDP}, {port: 1053, protocol: TCP}]}]
`

// estate is what a user of the first release has.
type estate struct {
	// pods has a line for each pod, with its containers' IDs and restarts.
	pods string
	// user and admin are kubeconfig files, and snapshot is a path on etcd's machine.
	user, admin, snapshot string
}

// TestLongRefreshFromTheFirstRelease has each application go first, and each go last.
func TestLongRefreshFromTheFirstRelease(t *testing.T) {
	for _, order := range [][]string{{"etcd", "master", "worker"}, {"master", "worker", "etcd"}, {"worker", "etcd", "master"}} {
		t.Run(strings.Join(order, "-"), func(t *testing.T) {
			c := firstReleaseCore(t)
			had := settleIn(c)
			stop := c.forbidMessages("needing repair")
			for _, role := range order {
				c.refresh(role)
				had.wantWhole(c)
			}
			stop()
			c.eventually("the end of the worker's right to list all pods", unhurried, func() error {
				code, err := c.tryOn(1, asWorker+"https://127.0.0.1:6444/api/v1/pods")
				return contains(code, err, "403")
			})
			c.kubectl("--namespace=kube-system", "wait", "--for=jsonpath={.spec.template.spec.containers[0].ports[0].containerPort}=53", "--timeout=1m", "deployment/coredns")
			had.wantDNS(c)
			c.smokeTest()
			had.wantRestored(c)
			if order[0] == "etcd" {
				had.wantRotated(c)
			}
		})
	}
}

func firstReleaseCore(t *testing.T) *cluster {
	c := fresh(t, 2)
	// The first release left this to its operators.
	c.on(0, lab.FitForKubelet)
	c.on(1, lab.FitForKubelet)
	c.juju("deploy", firstRelease+"/bundles/kubernetes-core.yaml", "--map-machines=existing")
	c.waitActive()
	return c
}

func settleIn(c *cluster) (had estate) {
	c.keepSecret()
	c.keepWord("machine-1", "fathom")
	c.servePod("friend", "machine-0")
	c.servePod("stranger", "machine-0")
	c.servePod("asker", "machine-1")
	c.apply(refreshPolicy)
	had.user = c.tempFile("user", c.run(master, "user-create", "name=al", "role=view")["kubeconfig"])
	had.admin = c.tempFile("admin", c.run(master, "get-kubeconfig")["kubeconfig"])
	c.kubectl("wait", "--all-namespaces", "--all", "--for=condition=Available", "--timeout=2m", "deployments")
	c.waitActive()
	had.snapshot = c.run("etcd/0", "snapshot")["path"]
	had.pods = c.runningPods()
	return had
}

// runningPods leaves out CoreDNS, which a refresh rolls, and the probes, which come and go.
func (c *cluster) runningPods() string {
	c.t.Helper()
	const each = `{.metadata.name} {.status.containerStatuses[*].containerID} {.status.containerStatuses[*].restartCount}{"\n"}`
	return c.kubectl("get", "pods", "--all-namespaces", "--selector=k8s-app!=kube-dns",
		"--field-selector=status.phase=Running,metadata.namespace!="+kube.ProbeNamespace, "--output=jsonpath={range .items[*]}"+each+"{end}")
}

// refresh gives one application of the core bundle the charm of this checkout, and waits until that has taken over.
func (c *cluster) refresh(role string) {
	c.t.Helper()
	application, machine := "kubernetes-"+role, lab.ID(0)
	switch role {
	case "etcd":
		application = role
	case "worker":
		machine = 1
	}
	agent := "pgrep -f /var/lib/leadline/" + role + "/bin/leadline-agent.--job=serv[e]"
	old := c.on(machine, agent)
	args := []string{"refresh", application, "--path", "./build/charms/leadline-" + role + ".charm"}
	if role != "etcd" {
		args = append(args, "--resource", "images="+c.tempFile("images.tar", "")) // As the changelog says.
	}
	c.juju(args...)
	c.eventually("the new agent", unhurried, func() error {
		_, err := c.tryOn(machine, agent+" | grep -vx "+old)
		return err
	})
	c.waitActive()
}

func (had estate) wantWhole(c *cluster) {
	c.t.Helper()
	c.waitAnswer("friend", "keeper-0")
	address := c.kubectl("get", "pod", "keeper-0", "--output=jsonpath={.status.podIP}")
	c.eventually("the policy", unhurried, func() error {
		_, err := c.tryKubectl("exec", "stranger", "--", "/smoke", "get", "http://"+address+":8080")
		return contains(fmt.Sprint(err), nil, `Get "http`)
	})
	had.wantDNS(c)
	c.wantSecret()
	c.wantIn(c.kubectl("exec", "keeper-0", "--", "/smoke", "read", "/data/word"), "fathom")
	c.kubectl("wait", "--for=jsonpath={.status.phase}=Bound", "--timeout=1m", "pvc/data-keeper-0")
	c.waitAdmitted(c.clientWith(had.user, 0))
	c.waitAdmitted(c.clientWith(had.admin, 0))
	if now := c.runningPods(); now != had.pods {
		c.t.Errorf("the pods were\n%s\nand are\n%s", had.pods, now)
	}
}

// wantDNS waits for the end of a roll, so that no pod of the last revision answers in place of the new ones.
func (estate) wantDNS(c *cluster) {
	c.t.Helper()
	c.kubectl("--namespace=kube-system", "rollout", "status", "--timeout=2m", "deployment/coredns")
	c.eventually("a name, under a policy that allows only port 1053", unhurried, func() error {
		_, err := c.tryKubectl("exec", "asker", "--", "/smoke", "resolve", "kubernetes.default")
		return err
	})
}

// wantRestored goes back to the first release's snapshot, which has no identity and knows of no revocation.
func (had estate) wantRestored(c *cluster) {
	c.t.Helper()
	c.waitStatus(master, model.Active, unhurried, "old admin kubeconfigs end on")
	c.run(master, "user-delete", "name=old-admins")
	c.waitRefused(c.clientWith(had.admin, 0))
	c.kubectl("delete", "secret", "precious")
	apiServer := c.pids(0, "kube-apiserver")
	c.run("etcd/0", "restore", "file="+had.snapshot)
	c.waitReplaced(0, "kube-apiserver", apiServer)
	c.waitActive()
	c.wantSecret()
	c.wantIn(c.kubectl("exec", "keeper-0", "--", "/smoke", "read", "/data/word"), "fathom")
	c.waitAdmitted(c.clientWith(had.user, 0))
	c.waitRefused(c.clientWith(had.admin, 0))
}

// wantRotated replaces all that the first release made, and goes back to its snapshot once more.
func (had estate) wantRotated(c *cluster) {
	c.t.Helper()
	podsGap := c.startCaller(1)
	old := c.copyTrust(0)
	c.rotateAll()
	c.waitRotated()
	c.t.Logf("with one master, a pod's longest gap was %.1f s", podsGap().Seconds())
	c.wantSecretsUnder(0, "key2")
	old.want(false, []lab.ID{0}, []lab.ID{0, 1})

	snapshot := filepath.Join(c.t.TempDir(), "snapshot.db")
	c.on(0, "install -o ubuntu "+had.snapshot+" /home/ubuntu/first.db")
	c.juju("scp", "etcd/0:first.db", snapshot)
	c.kubectl("delete", "secret", "precious")
	c.restore(snapshot)
	c.smokeTest()
}
