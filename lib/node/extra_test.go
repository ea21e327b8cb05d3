package node

import (
	"fmt"
	"strings"
	"testing"

	proxyv1alpha1 "k8s.io/kube-proxy/config/v1alpha1"
	kubeletv1beta1 "k8s.io/kubelet/config/v1beta1"

	"leadline/lib/base/layout"
	"leadline/lib/charm/unit"
	"leadline/lib/interfaces/control"
	"leadline/lib/juju"
	"leadline/lib/machine/supervisor"
)

// outcome returns a service's refusal, or else its extra flags and its file without spaces.
func outcome(service supervisor.Service) string {
	if service.Refusal != nil {
		return service.Refusal.Error()
	}
	file, flags := service.Files[0], ""
	for _, override := range service.Overrides {
		file, flags = override.Over(file), flags+strings.Join(override.Args.Strings(), " ")
	}
	return flags + " " + strings.Join(strings.Fields(file.Content), "")
}

func settingsOf(t *testing.T, o Options) Settings {
	t.Helper()
	settings, err := o.Parse()
	if err != nil {
		t.Fatal(err)
	}
	return settings
}

func TestKubeletsExtraSettings(t *testing.T) {
	n := Node{Unit: unit.New(layout.Worker, juju.NewHook(juju.Env{Unit: "worker/0"}, nil), unit.Machine{Root: t.TempDir()})}
	ours := kubeletv1beta1.KubeletConfiguration{CgroupDriver: "systemd", EvictionHard: map[string]string{"memory.available": "100Mi", "nodefs.available": "1Gi"}}
	for given, want := range map[Options]string{
		{KubeletArgs: "eviction-hard=memory.available<200Mi"}:                                                         "--eviction-hard=memory.available<200Mi,nodefs.available<1Gi ",
		{KubeletArgs: "eviction-hard=pid.available<9", KubeletConfig: "evictionHard: {nodefs.available: 2Gi}"}:        "nodefs.available<2Gi,pid.available<9 ",
		{KubeletConfig: "{address: 0.0.0.0, port: 10250, cgroupDriver: systemd, tlsCertFile: '', maxPods: 253}"}:      `"maxPods":253`,
		{KubeletConfig: "{address: 127.0.0.1, cgroupDriver: cgroupfs, authentication: {anonymous: {enabled: true}}}"}: "leave out address, authentication.anonymous.enabled, cgroupDriver,",
		{KubeletConfig: "maxPods: 254"}:                             "option kubelet-extra-config: maxPods 254 is over the 253 that node-cidr-mask-size 24 allows",
		{KubeletArgs: "max-pods=512"}:                               "option kubelet-extra-args: max-pods 512 is over",
		{KubeletArgs: "max-pods=50", KubeletConfig: "maxPods: 512"}: "--max-pods=50",
		{KubeletArgs: "cgroup-driver=cgroupfs"}:                     "option kubelet-extra-args: --cgroup-driver is set by the charm",
	} {
		var service supervisor.Service
		e := enrolled{self: Self{Settings: settingsOf(t, given)}}
		e.cluster.NodeMask = 24
		if err := n.configureKubelet(&service, ours, e); err != nil || !strings.Contains(outcome(service), want) {
			t.Errorf("%+v: got %s (%v), want %s", given, outcome(service), err, want)
		}
	}
}

func TestProxysFlagsReachItsFile(t *testing.T) {
	for given, want := range map[Options]string{
		{ProxyArgs: "proxy-mode=nftables", ProxyConfig: "mode: ipvs"}:                 `"mode":"nftables"`,
		{ProxyArgs: "masquerade-all", ProxyConfig: "iptables: {masqueradeBit: 3}"}:    `"masqueradeAll":true,"masqueradeBit":3`,
		{ProxyArgs: "feature-gates=A=true,B=false"}:                                   `"featureGates":{"A":true,"B":false}`,
		{ProxyArgs: "v=2 nodeport-addresses=192.0.2.0/24,primary"}:                    `--v=2 {`,
		{ProxyConfig: "clusterCIDR: 10.244.0.0/16"}:                                   `"clusterCIDR":"10.244.0.0/16"`,
		{ProxyConfig: "{clusterCIDR: 10.0.0.0/8, clientConnection: {kubeconfig: a}}"}: "option proxy-extra-config: leave out clientConnection.kubeconfig, clusterCIDR,",
	} {
		var service supervisor.Service
		err := configureProxy(&service, "proxy.json", proxyv1alpha1.KubeProxyConfiguration{ClusterCIDR: "10.244.0.0/16"}, settingsOf(t, given))
		if err != nil || !strings.Contains(outcome(service), want) {
			t.Errorf("%+v: got %s (%v), want %s", given, outcome(service), err, want)
		}
	}
}

func TestExposedPortsNeverOverlap(t *testing.T) {
	for want, cluster := range map[string]control.Cluster{
		"[30000-32767/tcp 30000-32767/udp 6443/tcp]": {},
		"[400-7000/tcp 400-7000/udp 80/tcp]":         {Ingress: true, NodePorts: control.Ports{First: 400, Last: 7000}},
	} {
		if got := fmt.Sprint(Exposed(cluster, 6443)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
