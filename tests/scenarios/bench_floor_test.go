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
image() { grep --only-matching "leadline.local/$1:[^\"]*" manifest.json; }
awaitAPI() { until curl --silent --fail --insecure https://10.77.0.11:6443/readyz; do sleep 0.25; done; }
[ -e kubeconfig ] || echo '{current-context: c, contexts: [{name: c, context: {cluster: c, user: c}}], users: [{name: c, user: {token: floor}}],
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
	plainNode = lab.FitForKubelet + `
mkdir -p /etc/cni/net.d /opt/cni/bin && cp cni/* /opt/cni/bin
echo '{"cniVersion": "1.0.0", "name": "floor", "plugins": [{"type": "bridge", "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}]}' >/etc/cni/net.d/floor.conflist
echo "version = 3
plugins.'io.containerd.cri.v1.images'.pinned_images.sandbox = '$(image pause)'
plugins.'io.containerd.cri.v1.runtime'.restrict_oom_score_adj = true" >containerd.toml
start containerd --config=containerd.toml
until [ -S /run/containerd/containerd.sock ]; do sleep 0.05; done
for image in images/{pause,coredns}.tar; do ctr --namespace k8s.io images import --local $image; done
awaitAPI
start kube-proxy --kubeconfig=kubeconfig --conntrack-max-per-core=0
start kubelet --kubeconfig=kubeconfig --fail-swap-on=false
`
	plainWait = `export KUBECONFIG=kubeconfig
kubectl wait --for=create node/machine-%d --timeout=2m && kubectl wait --for=condition=Ready nodes --all --timeout=2m`
	// plainDNS is one pod that waits for no controller, scheduler or pod network.
	plainDNS = `export KUBECONFIG=kubeconfig
echo '.:1053 {
	ready
	kubernetes cluster.local {
		kubeconfig /floor/kubeconfig
	}
}' >Corefile
awaitAPI
kubectl create serviceaccount dns
kubectl create --filename=- <<END
apiVersion: v1
kind: Pod
metadata: {name: dns}
spec: {nodeName: machine-0, hostNetwork: true, serviceAccountName: dns, automountServiceAccountToken: false,
  volumes: [{name: floor, hostPath: {path: /opt/floor}}],
  containers: [{name: dns, image: "$(image coredns)", args: [-conf, /floor/Corefile], volumeMounts: [{name: floor, mountPath: /floor}],
    readinessProbe: {httpGet: {path: /ready, port: 8181}, periodSeconds: 1}}]}
END
kubectl wait --for=condition=Ready pod/dns --timeout=1m`
)

// floors are those of one run.
type floors struct{ deploy, addUnit time.Duration }

// deployFloor returns the floor of the core bundle, and then that of one more worker.
func deployFloor(c *cluster) (floor floors) {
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
	var dns errgroup.Group
	dns.Go(func() error { _, err := c.tryOn(0, plainOpening+plainDNS); return err })
	awaitNode(1)
	c.must(dns.Wait())
	floor.deploy = time.Since(began)

	machine := c.addMachine()
	began = startClock()
	c.juju("add-unit", "kubernetes-worker", "--to", machine.String())
	c.waitFor("the empty charm", settleLimit, active(workerUnit(1)))
	start(machine, plainNode)
	awaitNode(machine)
	floor.addUnit = time.Since(began)
	return floor
}
