//go:build scenario

package scenarios

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/client-go/tools/clientcmd"

	"leadline/lib/base/pki"
)

func TestCoreBundle(t *testing.T) {
	c := core(t)
	c.wantReadyNodes(c.nodeOn(0), c.nodeOn(1))
	c.smokeTest()
	c.wantIn(c.unit(master).Message, "1 of 1 workers ready")

	programs := map[string]string{
		"etcd":              "/var/lib/leadline/etcd/payloads/current/bin/etcd",
		"kubernetes-master": "/var/lib/leadline/master/payloads/current/bin/kube-apiserver",
		"kubernetes-worker": "/var/lib/leadline/worker/payloads/current/bin/kubelet",
	}
	for _, application := range c.status().Applications {
		running := c.juju("exec", "--unit", application.Name+"/0", "--", programs[application.Name], "--version")
		if application.State != "active" || application.Version == "" || !strings.Contains(running, application.Version) {
			t.Errorf("%s is %s at version %q, and runs %q", application.Name, application.State, application.Version, running)
		}
		c.wantIn(c.run(application.Name+"/0", "explain")["flags"], "payload.installed", " up ")
	}
}

func TestCoreMachines(t *testing.T) {
	c := core(t)
	c.wantIn(c.on(0, "kubectl get nodes"), c.nodeOn(1))
	c.wantIn(c.on(0, "etcdctl member list"), "started")
	c.wantIn(c.on(0, "pebble services"), "etcd", "kube-apiserver", "kubelet")
	c.wantIn(c.on(1, "ctr images list --quiet"), "/pause:", "/coredns:")
	c.wantIn(c.on(1, "journalctl --unit leadline --no-pager"), "[kubelet]", "[containerd]", "[kube-proxy]", "[worker-agent]")
	c.wantIn(c.on(1, "ip -brief link; ls /etc/cni/net.d /opt/cni/bin"), "flannel.1", "cni0", "10-leadline.conflist", "host-local")
}

func TestCoreImportsADeletedImageAgain(t *testing.T) {
	c := core(t)
	// One loses its name, and the other its content.
	c.wantIn(c.on(1, `ctr images delete $(ctr images list --quiet | grep /smoke:)`), "/smoke:")
	c.wantIn(c.on(1, `ctr content delete $(ctr images list | awk '/\/volume:/ {print $3}')`), "sha256:")
	c.eventually("both images whole again", unhurried, func() error {
		_, err := c.tryOn(1, `[ $(ctr images check --quiet | grep -cE '/(smoke|volume):') = 2 ]`)
		return err
	})
}

func TestCoreKubeconfigNamesItsModel(t *testing.T) {
	c := core(t)
	config, err := clientcmd.Load([]byte(c.run(master, "get-kubeconfig")["kubeconfig"]))
	c.must(err)
	uuid := c.juju("exec", "--unit", master, "--", "printenv", "JUJU_MODEL_UUID")
	context := config.Contexts[config.CurrentContext]
	for _, name := range []string{config.CurrentContext, context.Cluster, context.AuthInfo} {
		c.wantIn(name, uuid[:8])
	}
}

func TestCoreSettledHooksChangeNothing(t *testing.T) {
	c := core(t)
	const state = "find /etc/leadline /var/lib/leadline /var/lib/pebble/default/layers /etc/cni -type f -printf '%p %T@\\n' | sort; pebble services --abs-time"
	before := c.on(0, state) + c.on(1, state)
	for _, unit := range []string{master, worker0, "etcd/0"} {
		c.updateStatus(unit)
	}
	if diff := cmp.Diff(before, c.on(0, state)+c.on(1, state)); diff != "" {
		t.Errorf("a settled hook changed the machine:\n%s", diff)
	}
}

func TestCoreListsItsInventory(t *testing.T) {
	c := core(t)
	_, admin := c.fetchKubeconfig()
	ends := time.Now().Add(pki.AuthorityLife).UTC().Format("2006-01")
	c.plugin("inventory", 0, "kube-apiserver", "etcd-client", "member", "system:node:", "service-account", "writes Secrets", admin, ends, "containerd", "leadline-etcd")
	results := c.run(worker0, "inventory")
	c.wantIn(results["certificates"], "system:node:"+c.nodeOn(1), "ECDSA P-256")
	c.wantIn(results["programs"], "leadline-worker", "kubernetes", "runc")
}
