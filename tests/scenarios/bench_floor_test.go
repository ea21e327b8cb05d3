//go:build scenario

package scenarios

import (
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"leadline/tests/lab"
)

// The floor of a deployment is what no charm can do without: Juju's delivery of
// the payloads, and the start of the programs in them.

const (
	unpackOnly = `if [ "$JUJU_DISPATCH_PATH" = hooks/install ]; then
	mkdir -p /opt/floor && tar --zstd -xf "$(resource-get payload)" -C /opt/floor
fi
status-set active`

	plainOpening = `set -e; cd /opt/floor; PATH=$PWD/bin:$PATH
start() { systemd-run --quiet --unit="$1" --setenv=PATH --property=Delegate=yes --working-directory="$PWD" "$PWD/bin/$@"; }
awaitAPI() { until curl --silent --fail --insecure https://10.77.0.11:6443/readyz; do sleep 0.25; done; }
echo '{current-context: c, contexts: [{name: c, context: {cluster: c, user: c}}], users: [{name: c, user: {token: floor}}],
  clusters: [{name: c, cluster: {server: "https://10.77.0.11:6443", insecure-skip-tls-verify: true}}]}' >kubeconfig
`
	plainControlPlane = `openssl ecparam -name prime256v1 -genkey -noout -out account.key
echo floor,admin,admin,system:masters >tokens
start etcd
start kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address=10.77.0.11 --service-cluster-ip-range=10.96.0.0/16 --cert-dir=. \
	--token-auth-file=tokens --authorization-mode=RBAC --service-account-issuer=floor --service-account-{signing-,}key-file=account.key
awaitAPI
start kube-controller-manager --kubeconfig=kubeconfig
start kube-scheduler --kubeconfig=kubeconfig
`
	plainNode = `mkdir -p /etc/cni/net.d /opt/cni/bin && cp cni/* /opt/cni/bin
echo '{"cniVersion": "1.0.0", "name": "floor", "plugins": [{"type": "bridge", "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}]}' >/etc/cni/net.d/floor.conflist
start containerd
until [ -S /run/containerd/containerd.sock ]; do sleep 0.05; done
for image in images/*; do ctr --namespace k8s.io images import --local $image; done
awaitAPI
start kube-proxy --kubeconfig=kubeconfig --conntrack-max-per-core=0
start kubelet --kubeconfig=kubeconfig --fail-swap-on=false
`
	plainWait = `export KUBECONFIG=kubeconfig
kubectl wait --for=create node/machine-%d --timeout=2m && kubectl wait --for=condition=Ready nodes --all --timeout=2m`
)

// deployFloor returns the floor of the core bundle, and then that of one more worker.
func deployFloor(c *cluster) (deploy, addUnit time.Duration) {
	empty := func(role string) string { return c.shellCharm(c.metadataOf(role), unpackOnly) }
	overlay := c.tempFile("empty.yaml", fmt.Sprintf("applications: {kubernetes-master: {charm: %q}, kubernetes-worker: {charm: %q}, etcd: {charm: %q}}",
		empty("master"), empty("worker"), empty("etcd")))
	var scripts errgroup.Group
	start := func(machine lab.ID, script string) {
		scripts.Go(func() error { _, err := c.tryOn(machine, plainOpening+script); return err })
	}
	awaitNode := func(machine lab.ID) {
		c.must(scripts.Wait())
		c.on(0, plainOpening+fmt.Sprintf(plainWait, machine))
	}

	began := startClock()
	c.deploy("kubernetes-core", "--overlay", overlay)
	c.waitFor("the empty charms", settleLimit, active(master, worker0, "etcd/0"))
	start(0, plainControlPlane)
	start(0, plainNode)
	start(1, plainNode)
	awaitNode(1)
	deploy = time.Since(began)

	machine := c.addMachine()
	began = startClock()
	c.juju("add-unit", "kubernetes-worker", "--to", machine.String())
	c.waitFor("the empty charm", settleLimit, active(workerUnit(1)))
	start(machine, plainNode)
	awaitNode(machine)
	return deploy, time.Since(began)
}
