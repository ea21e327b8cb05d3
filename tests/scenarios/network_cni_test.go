//go:build scenario

package scenarios

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	corev1 "k8s.io/api/core/v1"

	"leadline/cmd/juju-leadline/model"
	"leadline/lib/node/enrol"
	"leadline/tests/lab"
)

const (
	routerImage = registryHost + "/kube-router:2"
	// routerManifest takes the image and its command.
	routerManifest = `apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: router, namespace: kube-system}}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata: {name: router}
  rules: [{apiGroups: ["", discovery.k8s.io, networking.k8s.io], resources: [nodes, pods, namespaces, services, endpointslices, networkpolicies], verbs: [get, list, watch]}]
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata: {name: router}
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: router}
  subjects: [{kind: ServiceAccount, name: router, namespace: kube-system}]
- apiVersion: apps/v1
  kind: DaemonSet
  metadata: {name: router, namespace: kube-system}
  spec:
    selector: {matchLabels: {app: router}}
    updateStrategy: {rollingUpdate: {maxUnavailable: 100%%}}
    template:
      metadata: {labels: {app: router}}
      spec:
        serviceAccountName: router
        hostNetwork: true
        terminationGracePeriodSeconds: 1
        tolerations: [{operator: Exists}]
        volumes: [{name: cni, hostPath: {path: /etc/cni/net.d, type: DirectoryOrCreate}}]
        containers:
        - name: router
          image: %q
          command: [sh, -c, %q]
          env:
          - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          - {name: KUBE_ROUTER_CNI_CONF_FILE, value: /etc/cni/net.d/10-router.conflist}
          securityContext: {privileged: true}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts: [{name: cni, mountPath: /etc/cni/net.d}]
`
	runRouter = `echo '{"cniVersion":"1.0.0","name":"router","plugins":[{"name":"pods","type":"bridge","bridge":"kube-bridge","isDefaultGateway":true,"hairpinMode":true,` +
		`"ipam":{"type":"host-local"}}]}' >$KUBE_ROUTER_CNI_CONF_FILE && exec /kube-router --run-router --enable-overlay=false ` +
		`--run-firewall=false --run-service-proxy=false --disable-source-dest-check=false --service-cluster-ip-range=10.96.0.0/16`

	// proxyManifest runs each node's own kube-proxy in a pod. It stands in for a CNI's proxy, as kube-router's needs IPVS and the lab's kernel has none.
	proxyManifest = `---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: proxy, namespace: kube-system}
spec:
  selector: {matchLabels: {app: proxy}}
  template:
    metadata: {labels: {app: proxy}}
    spec:
      hostNetwork: true
      tolerations: [{operator: Exists}]
      volumes: [{name: programs, hostPath: {path: /var/lib/leadline}}, {name: settings, hostPath: {path: /etc/leadline}}]
      containers:
      - name: proxy
        image: %q
        command: [sh, -c, "exec /var/lib/leadline/*/payloads/current/bin/kube-proxy --config /etc/leadline/*/kube-proxy.json"]
        securityContext: {privileged: true}
        volumeMounts: [{name: programs, mountPath: /var/lib/leadline}, {name: settings, mountPath: /etc/leadline}]
`
)

// serveRouter offers kube-router's daemon in an image, with the programs of the lab's machines.
func (c *cluster) serveRouter() {
	debian, err := c.lab.Image(c.t.Context(), lab.Privileged)
	c.must(err)
	c.serveImages()
	c.pushImage(routerImage, testImage{layers: []v1.Layer{
		c.layer(`cp -a "$1"/bin "$1"/sbin "$1"/lib* "$1"/usr "$1"/etc .; rm -r usr/share usr/lib/systemd; mkdir run`, debian),
		c.layer(`install "$1" kube-router`, c.lab.Built("tools", "bin", "kube-router")),
	}})
}

func unconnected(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == enrol.UnconnectedTaint })
}

func TestLongOwnCNI(t *testing.T) {
	c := fresh(t, 3)
	c.serveRouter()
	c.fault("ipip")
	c.fault("kubelet-port", 2)
	c.deployNetwork("cni=calico", fmt.Sprintf("registries={%q: {http: true}}", registryHost))
	c.waitStatus(workerUnit(1), model.Blocked, settleLimit, "10250/tcp from kubernetes-master/0 fails")
	c.heal("kubelet-port")
	c.waitAtTheGate("ipip (protocol 4) to kubernetes-master/0", "is dropped, the CNI needs it")

	c.fault("bgp-port")
	c.on(1, "iptables -A INPUT -p udp -j DROP")
	c.juju("config", "kubernetes-master", "cni=custom", "cni-ports=179/tcp, udp/8472")
	c.waitAtTheGate("179/tcp to kubernetes-master/0", "is dropped, the CNI needs it")
	c.plugin("matrix", 1, "179/tcp from kubernetes-worker/0 to kubernetes-master/0", "8472/udp")

	c.heal()
	c.waitStatus(worker0, model.Blocked, unhurried, "this machine's firewall blocks 8472/udp")
	c.on(1, "! pgrep -x kubelet")
	c.run(worker0, "open-firewall")

	c.waitStatus(worker0, model.Blocked, unhurried, "no CNI is installed")
	c.apply(fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: early}, spec: {containers: [{name: c, image: %q, args: [serve]}]}}", c.smokeImage()))
	for _, broken := range []struct{ image, command, says string }{
		{registryHost + "/absent:1", "true", "cannot get its image"},
		{routerImage, "echo no such flag; exit 3", "keeps failing: no such flag"},
		{routerImage, "exec sleep infinity", "runs, and /etc/cni/net.d is empty"},
	} {
		c.attachAddons(fmt.Sprintf(routerManifest, broken.image, broken.command))
		c.waitStatus(worker0, model.Blocked, settleLimit, "the CNI's pod router-", broken.says)
	}

	// A cloud's check of source addresses does this to a routed network.
	c.filter(lab.Rule{To: netip.MustParsePrefix("10.244.0.0/16"), Verdict: lab.Drop})
	c.attachAddons(fmt.Sprintf(routerManifest, routerImage, runRouter))
	c.waitStatus(worker0, model.Blocked, settleLimit, "no pod reaches", "allow pods' own addresses")
	c.waitNode("machine-1", "is tainted", unconnected)
	c.kubectl("wait", "--for=condition=PodScheduled=False", "pod/early")
	c.filter()
	c.waitActive()
	c.waitNode("machine-1", "has lost its taint", func(n *corev1.Node) bool { return !unconnected(n) })
	c.kubectl("wait", "--for=condition=Ready", "--timeout=2m", "pod/early")
	c.wantIn(c.on(1, "ip route show proto 17; ip -brief link | grep -c flannel; true"), "via 10.77.0.11", "via 10.77.0.13", "\n0")
	c.smokeTest()

	c.fault("bgp-port", 1)
	c.waitBlamed(unitIs(worker0, model.Blocked, "179/tcp", "is dropped"), active(master, workerUnit(1)))
	c.heal()
	c.waitActive()

	c.juju("config", "kubernetes-master", "enable-kube-proxy=false", "enable-network-policy=false")
	c.waitStatus(worker0, model.Blocked, settleLimit, "a pod cannot reach the kubernetes Service")
	c.on(1, "! pgrep -x kube-proxy")
	c.attachAddons(fmt.Sprintf(routerManifest, routerImage, runRouter) + fmt.Sprintf(proxyManifest, routerImage))
	c.waitActive()
	c.smokeTest()
}
