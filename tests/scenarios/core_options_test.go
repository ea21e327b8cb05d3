//go:build scenario

package scenarios

import (
	"context"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"leadline/cmd/juju-leadline/model"
	"leadline/tests/lab"
)

// configure sets options until the scenario ends.
func (c *cluster) configure(application string, settings ...string) {
	c.t.Helper()
	c.juju(append([]string{"config", application}, settings...)...)
	var names []string
	for _, setting := range settings {
		name, _, _ := strings.Cut(setting, "=")
		names = append(names, name)
	}
	c.cleanup(func(context.Context) error {
		if _, err := c.tryExec("", "juju", "config", application, "--reset", strings.Join(names, ",")); err != nil {
			return err
		}
		// One hook with the old values, so that the next scenario does not take the cluster for settled before any has run.
		_, err := c.tryExec("", "juju", "exec", "--application", application, "--", "JUJU_DISPATCH_PATH=hooks/update-status", "./dispatch")
		return err
	})
}

func (c *cluster) waitArgs(machine lab.ID, program string, args ...string) {
	c.t.Helper()
	c.eventually(fmt.Sprint(program, " runs with ", args), unhurried, func() error {
		line, err := c.commandLine(machine, program)
		return contains(line, err, args...)
	})
}

func TestCoreWorkerOptions(t *testing.T) {
	c := core(t)
	c.configure("kubernetes-worker",
		"labels=\ufeff a=b,c=\r\nd=e gone-\r\n",
		"register-with-taints=slow=true:PreferNoSchedule",
		"sysctl={net.ipv4.tcp_keepalive_time: 601}",
		"kubelet-extra-config=maxPods: 77\nevictionHard: {memory.available: 50Mi}",
		`kubelet-extra-args=--v 1 provider-id='a "b" $HOME <c> 100%'`,
		"proxy-extra-args=v=1",
		"proxy-extra-config=iptables: {minSyncPeriod: 2s}")
	c.waitNode(c.nodeOn(1), "has the new settings", func(node *corev1.Node) bool {
		return node.Labels["a"] == "b" && node.Labels["d"] == "e" && len(node.Spec.Taints) == 1 && node.Status.Capacity.Pods().Value() == 77
	})
	c.waitArgs(1, "kubelet", "--v=1\n", `--provider-id=a "b" $HOME <c> 100%`)
	c.waitArgs(1, "kube-proxy", "--v=1")
	c.wantIn(c.on(1, "sysctl net.ipv4.tcp_keepalive_time"), "601")
	c.waitActive()
	effective := c.run(worker0, "explain")
	c.wantIn(effective["settings.kubelet"], "50Mi", "nodefs.available")
	c.wantIn(effective["settings.kube-proxy"], "2s", "10.244.0.0/16")

	kubelet := c.pids(1, "kubelet")
	for _, bad := range []struct{ setting, says string }{
		{"kubelet-extra-args=no-such-flag=1", "option kubelet-extra-args: kubelet rejects it: failed to parse kubelet flag: unknown flag: --no-such-flag"},
		{"kubelet-extra-args=anonymous-auth=true", "anonymous-auth"},
		{"labels=a=b what?", `option labels: "what?"`},
	} {
		c.juju("config", "kubernetes-worker", bad.setting)
		c.waitStatus(worker0, model.Blocked, unhurried, bad.says)
	}
	if now := c.pids(1, "kubelet"); now != kubelet {
		t.Errorf("bad options restarted kubelet: process %s, then %s", kubelet, now)
	}

	// Only the programs know which fields, values and feature gates their release has.
	c.juju("config", "kubernetes-worker", "labels=a=b", "register-with-taints=", "kubelet-extra-args=v=1")
	c.waitActive()
	c.waitReplaced(1, "kubelet", kubelet)
	kubelet, proxy := c.pids(1, "kubelet"), c.pids(1, "kube-proxy")
	for _, bad := range []struct{ setting, says string }{
		{"proxy-extra-config=iptables: {minSyncPeriods: 2s}", `option proxy-extra-config: kube-proxy rejects it: unknown field "iptables.minSyncPeriods"`},
		{"proxy-extra-config=featureGates: {Mistyped: true}", "unrecognized feature gate: Mistyped"},
		{"proxy-extra-config=iptables: {minSyncPeriod: 2s}", ""},
		{"kubelet-extra-config=maxpods: 5", `option kubelet-extra-config: kubelet rejects it: unknown field "maxpods"`},
		{"kubelet-extra-config=maxPods: -1", "kubelet rejects it: invalid configuration: maxPods"},
	} {
		if c.juju("config", "kubernetes-worker", bad.setting); bad.says != "" {
			c.waitStatus(worker0, model.Blocked, unhurried, bad.says)
		}
	}
	if now := c.pids(1, "kubelet") + " " + c.pids(1, "kube-proxy"); now != kubelet+" "+proxy {
		t.Errorf("bad options restarted a program: processes %s %s, then %s", kubelet, proxy, now)
	}
	c.waitNode(c.nodeOn(1), "has lost what left the options", func(node *corev1.Node) bool {
		return node.Labels["a"] == "b" && node.Labels["d"] == "" && len(node.Spec.Taints) == 0
	})
}

func TestCoreMasterOptions(t *testing.T) {
	c := core(t)
	server := c.pids(0, "kube-apiserver")
	c.configure("kubernetes-master", "service-cidr=10.100.0.0/16", "api-extra-args=no-such-flag")
	c.waitStatus(master, model.Blocked, unhurried, "option service-cidr cannot change once the cluster exists: set it back to 10.96.0.0/16")
	c.juju("config", "kubernetes-master", "--reset", "service-cidr")
	c.waitStatus(master, model.Blocked, unhurried, "option api-extra-args: kube-apiserver rejects it: unknown flag: --no-such-flag")
	if now := c.pids(0, "kube-apiserver"); now != server || c.unit(worker0).State != model.Active {
		t.Errorf("bad options disturbed the cluster: API server %s, then %s; %s", server, now, c.unit(worker0))
	}

	c.configure("kubernetes-master",
		"api-extra-args=runtime-config=batch/v1=true --enable-admission-plugins NamespaceExists,PodNodeSelector",
		"controller-manager-extra-args=v=1", "scheduler-extra-args=--v=1",
		"allow-privileged=False", "authorization-mode=rbac, node",
		"audit-policy={apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: Metadata, resources: [{resources: [limitranges]}]}]}",
		"extra_sans=k8s.example.test", "loadbalancer-ips=10.77.0.200")
	c.waitArgs(0, "kube-apiserver", "NodeRestriction,NamespaceExists,PodNodeSelector", "--runtime-config=batch/v1=true", "--allow-privileged=false")
	c.wantIn(c.on(0, `grep -o '"type": "[RN][A-Za-z]*' "$(pgrep -a -x kube-apiserver | grep -o '/etc/[^ ]*/authorization[^ ]*')" | cut -d'"' -f4 | xargs`), "RBAC Node")
	c.waitArgs(0, "kube-controller-manager", "--v=1")
	c.waitArgs(0, "kube-scheduler", "--v=1")
	c.waitActive()
	c.wantIn(c.on(0, "kubectl get limitranges 2>&1; tail /var/log/kubernetes/audit.log"), "namespaces/default/limitranges")
	for _, host := range []string{"k8s.example.test", "10.77.0.200"} {
		c.wantIn(c.on(1, asNobody+fmt.Sprintf("--connect-to %[1]s:6443:%[2]s:6443 https://%[1]s:6443/readyz", host, c.nodeAddress(0))), "200")
	}
	c.wantIn(c.run(master, "get-kubeconfig")["kubeconfig"], "server: https://10.77.0.200:6443")
}

func TestCoreIsExposed(t *testing.T) {
	c := core(t)
	c.juju("expose", "kubernetes-master")
	c.wantIn(c.juju("status", "kubernetes-master", "--format=json"), `"exposed":true`, `"open-ports":["6443/tcp"]`)
	c.wantIn(c.juju("status", "kubernetes-worker"), "30000-32767/tcp", "30000-32767/udp")
}

// TestCoreOverlayOptions gets round two faults with options. TestFleetNamesFaultsWhileRunning has the status that asks for mtu.
func TestCoreOverlayOptions(t *testing.T) {
	c := labCore(t)
	c.fault("mtu")
	c.fault("overlay-port")
	c.configure("kubernetes-master", "mtu=1400", "vxlan-port=4790")
	c.eventually("the overlay moved", unhurried, func() error {
		link, err := c.tryOn(1, "ip -details link show flannel.1")
		return contains(link, err, "mtu 1350", "dstport 4790")
	})
	c.waitActive()
	c.smokeTest()
}
