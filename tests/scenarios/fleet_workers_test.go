//go:build scenario

package scenarios

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"leadline/cmd/juju-leadline/model"
	"leadline/lib/kube"
)

// guarded is a Deployment of one pod on nodes with a label, with a budget that allows no eviction.
const guarded = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: guarded}
spec:
  selector: {matchLabels: {app: guarded}}
  template:
    metadata: {labels: {app: guarded}}
    spec:
      nodeSelector: {%s}
      containers: [{name: serve, image: %q, args: [serve]}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: guarded}
spec:
  minAvailable: 1
  selector: {matchLabels: {app: guarded}}
`

func (c *cluster) runGuarded(nodeSelector string) {
	c.t.Helper()
	c.apply(fmt.Sprintf(guarded, nodeSelector, c.smokeImage()))
	c.kubectl("rollout", "status", "deployment/guarded", "--timeout=2m")
}

func TestFleetPausesAWorker(t *testing.T) {
	c := fleet(t)
	c.runGuarded("kubernetes.io/hostname: machine-2")
	c.run(worker0, "pause")
	c.waitStatus(worker0, model.Maintenance, unhurried, "pausing", "guarded")
	c.waitNode("machine-2", "is cordoned", func(node *corev1.Node) bool { return node.Spec.Unschedulable })
	c.wantIn(c.kubectl("get", "pods", "--selector=app=guarded"), "Running")

	c.kubectl("delete", "pdb", "guarded")
	c.waitStatus(worker0, model.Maintenance, unhurried, "paused and drained: juju run kubernetes-worker/0 resume")
	c.waitStatus(master, model.Active, unhurried, "3 of 4 workers ready")
	c.run(worker0, "resume")
	c.kubectl("rollout", "status", "deployment/guarded", "--timeout=2m")
}

// TestFleetWorkersComeAndGo uses etcd's machine, which outlives a worker's removal.
func TestFleetWorkersComeAndGo(t *testing.T) {
	c := fleet(t)
	c.spoil()
	running := active(master, "etcd/0", worker0, workerUnit(1), workerUnit(2))
	c.fault("dead-peer", machineOf(3))
	c.fault("wrong-interface", 1)

	c.fault("hostname-underscore", 1)
	c.fault("port-taken", 1)
	c.deployCharm("worker", "gpu", "--to", "1", "--config", "labels=gpu=yes,node-role.kubernetes.io/gpu=", "--config", "register-with-taints=gpu:PreferNoSchedule")
	c.juju("integrate", "gpu", "kubernetes-master")
	c.waitStatus("gpu/0", model.Blocked, unhurried, "hostname", "underscore")
	c.heal("hostname-underscore")
	c.fault("hostname", 1, 0)
	c.waitStatus("gpu/0", model.Blocked, unhurried, "10250/tcp is held by sshd")
	c.heal("port-taken")
	c.waitStatus("gpu/0", model.Blocked, unhurried, "host name machine-0 is also that of kubernetes-master/0")
	c.heal("hostname")
	c.fault("hostname-capitals", 1)
	c.waitBlamed(active("gpu/0"), running)
	c.waitStatus(master, model.Active, unhurried, "4 of 5 workers ready; the node of kubernetes-worker/3 is not ready")

	name := c.nodeOn(1)
	c.waitNode(name, "has its application's labels and taints", func(node *corev1.Node) bool {
		_, role := node.Labels["node-role.kubernetes.io/gpu"]
		return role && node.Labels["gpu"] == "yes" && slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == "gpu" })
	})
	c.waitNode("machine-2", "has none of them", func(node *corev1.Node) bool { return node.Labels["gpu"] == "" })

	c.juju("remove-machine", "--force", "--no-wait", "--no-prompt", machineOf(3).String())
	removeAndRedeploy(c, name)
	c.wantReadyNodes("machine-0", name, "machine-2", "machine-3", "machine-4")
	bindWrongly(c)
	removeWithoutAPI(c)
}

func removeAndRedeploy(c *cluster, name string) {
	c.runGuarded("gpu: 'yes'")
	c.kubectl("delete", "pdb", "guarded")
	c.keepWord(name, "fathom")
	c.on(1, "cp -r "+workerPKI+" /root/old-pki")
	c.juju("remove-unit", "--no-prompt", "gpu/0")
	c.waitFor("the unit gone", unhurried, unitGone("gpu/0"))
	c.eventually("its Node gone", unhurried, func() error {
		_, err := c.tryNode(name)
		return contains(fmt.Sprint(err), nil, "not found")
	})
	c.wantIn(c.kubectl("get", "pods", "--selector=app=guarded"), "Pending")
	wantClean(c)
	c.waitStatus(master, model.Active, unhurried, "claim default/data-keeper-0 is on removed node "+name)
	c.wantIn(c.on(1, "cat /var/lib/local-path/*/word"), "fathom")

	c.wantIn(c.on(1, strings.ReplaceAll(asWorker, workerPKI, "/root/old-pki")+c.registration(name)), "this credential is revoked")

	c.juju("add-unit", "gpu", "--to", "1")
	c.waitStatus("gpu/1", model.Active, unhurried)
	c.kubectl("rollout", "status", "deployment/guarded", "--timeout=2m")
}

func wantClean(c *cluster) {
	left := c.on(1, `pgrep -l 'kubelet|kube-proxy|containerd|pause|smoke'; ip -brief link | grep -E 'flannel|cni|veth'
		iptables-save | grep -E 'KUBE|CNI|LEADLINE'; grep -E ' /var/lib/kubelet/| /run/containerd|/run/netns/cni' /proc/mounts
		ls -d /var/lib/leadline/worker /etc/leadline/worker /etc/cni/net.d/* /opt/cni/bin/* /usr/local/bin/ctr 2>/dev/null; true`)
	if left != "" {
		c.t.Errorf("the worker left on its machine:\n%s", left)
	}
	c.wantIn(c.on(1, "etcdctl endpoint health 2>&1"), "is healthy")
}

// bindWrongly moves the overlay to the interface that leads nowhere, and back.
func bindWrongly(c *cluster) {
	c.on(1, "systemctl restart jujud-machine-1") // Juju looks for interfaces when its agent starts.
	c.eventually("a space for the second interface", unhurried, func() error {
		_, err := c.tryExec("", "juju", "add-space", "nowhere", "192.168.77.0/24")
		return err
	})
	c.juju("bind", "gpu", "overlay=nowhere")
	c.waitStatus("gpu/1", model.Blocked, unhurried, "cannot reach 192.168.77.12", "juju bind gpu")
	c.juju("bind", "gpu", "overlay=alpha")
	c.waitStatus("gpu/1", model.Active, unhurried)
}

func removeWithoutAPI(c *cluster) {
	c.fault("api-port", 1)
	c.juju("remove-unit", "--no-prompt", "gpu/1")
	c.waitFor("the unit gone with no hook error", unhurried, unitGone("gpu/1"))
	wantClean(c)
}

// foreignEtcd is a charm that, like Canonical's, signs no request and hands every client an RSA key.
const foreignEtcd = `cd /root
if [ ! -e client.crt ]; then
	openssl req -x509 -days 365 -newkey rsa:2048 -nodes -subj /CN=ca -keyout ca.key -out ca.crt
	for name in server client; do
		openssl req -x509 -days 365 -newkey rsa:2048 -nodes -subj /CN=$name -CA ca.crt -CAkey ca.key -keyout $name.key -out $name.crt \
			-addext basicConstraints=CA:FALSE -addext subjectAltName=IP:10.77.0.11,IP:127.0.0.1
	done
	tar --zstd -xf "$(resource-get payload)" bin/etcd
	systemd-run --unit=their-etcd /root/bin/etcd --data-dir=/root/data --client-cert-auth --trusted-ca-file=/root/ca.crt \
		--cert-file=/root/server.crt --key-file=/root/server.key --listen-client-urls=https://0.0.0.0:2379 --advertise-client-urls=https://10.77.0.11:2379
fi
for id in $(relation-ids db); do
	relation-set -r $id connection_string=https://10.77.0.11:2379 client_ca="$(cat ca.crt)" client_cert="$(cat client.crt)" client_key="$(cat client.key)"
done
status-set active
`

// TestLongOneMachineClusterWithNoRoomForMore also has its data in another charm's etcd.
func TestLongOneMachineClusterWithNoRoomForMore(t *testing.T) {
	c := fresh(t, 2)
	c.fault("small-mtu")
	c.juju("deploy", c.shellCharm(c.metadataOf("etcd"), foreignEtcd), "etcd", "--base", "ubuntu@22.04", "--to", "0", "--resource", "payload=build/payloads/etcd.tar.zst")
	c.deployCharm("master", "kubernetes-master", "--to", "0", "--config", "register-with-taints=", "--config", "cluster-name=Tiny",
		"--config", "pod-cidr=10.77.0.0/16", "--config", "service-cidr=10.152.183.7/24", "--config", "dns_domain=tiny.internal")
	c.juju("integrate", "kubernetes-master", "etcd")
	c.waitStatus(master, model.Blocked, unhurried, "pod-cidr 10.77.0.0/16 overlaps eth0 10.77.0.0/24: choose another range")
	c.juju("config", "kubernetes-master", "pod-cidr=10.1.0.0/26", "node-cidr-mask-size=26")
	c.waitStatus(master, model.Active, unhurried, "pods run on the masters")

	c.deployCharm("worker", "kubernetes-worker", "--to", "1")
	c.juju("integrate", "kubernetes-master", "kubernetes-worker")
	c.smokeTest()
	c.waitNode("machine-0", "takes ordinary pods", func(node *corev1.Node) bool { return kube.Ready(node) && len(node.Spec.Taints) == 0 })
	c.wantIn(c.on(0, "ip link show flannel.1"), "mtu 1350")
	c.wantIn(c.kubectl("get", "service", "kubernetes"), "10.152.183.1")
	c.wantIn(c.run(master, "get-kubeconfig")["kubeconfig"], "current-context: tiny-")
	c.waitStatus(worker0, model.Blocked, unhurried, "pod-cidr 10.1.0.0/26 has no /26 left for this node")

	c.juju("config", "kubernetes-master", "load-balancer-cidrs="+poolRange, "enable-ingress=true")
	c.juju("attach-resource", "kubernetes-master", "images=build/examples/images.tar")
	c.attachChart()
	c.waitPage(c.visitorAt(poolAddress, c.helloCertificate(), time.Second), "https://"+helloHost, "hello-")
	c.wantIn(c.run(master, "smoke-test")["steps"], "load-balancer", "ingress")

	c.on(0, "systemctl stop their-etcd")
	c.waitStatus(master, model.Waiting, unhurried, "2379/tcp on etcd/0 10.77.0.11: refused: check that it serves")
}
