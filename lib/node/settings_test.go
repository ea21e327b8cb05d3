package node

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	kubeletv1beta1 "k8s.io/kubelet/config/v1beta1"

	"leadline/lib/base/options"
	"leadline/lib/base/reason"
)

func TestOptionsAsPeopleTypeThem(t *testing.T) {
	got, err := Options{
		Labels:        "\ufeff a=b,c=d\r\nempty= c- gone=- node-role.kubernetes.io/gpu=\n",
		Taints:        "a:NoSchedule, b=:noschedule c=true:PreferNoSchedule",
		Sysctl:        "{vm.max_map_count: 262144, net.ipv4.ip_forward: 1}",
		KubeletArgs:   "--max-pods 50 eviction-hard=memory.available<5%,nodefs.available<1Gi fail-swap-on",
		KubeletConfig: "maxPods: 50\r\n",
		ProxyArgs:     "v=2",
		ProxyConfig:   "mode: nftables",
	}.Parse()
	if err != nil {
		t.Fatal(err)
	}
	diff := cmp.Diff(map[string]string{"a": "b", "empty": "", "node-role.kubernetes.io/gpu": ""}, got.labels) +
		cmp.Diff([]options.Taint{{Key: "a", Effect: "NoSchedule"}, {Key: "b", Effect: "NoSchedule"}, {Key: "c", Value: "true", Effect: "PreferNoSchedule"}}, got.taints) +
		cmp.Diff(map[string]string{"vm.max_map_count": "262144", "net.ipv4.ip_forward": "1", "net.bridge.bridge-nf-call-iptables": "1"}, got.sysctls) +
		cmp.Diff([]string{"--max-pods=50", "--eviction-hard=memory.available<5%,nodefs.available<1Gi", "--fail-swap-on"}, got.kubeletArgs.Strings()) +
		cmp.Diff([]string{"--v=2"}, got.proxyArgs.Strings()) +
		cmp.Diff(`{"maxPods":50} {"mode":"nftables"}`, string(got.kubeletConfig)+" "+string(got.proxyConfig))
	if diff != "" {
		t.Error(diff)
	}
}

func TestBadOptionIsNamedWithItsBadPart(t *testing.T) {
	for _, c := range []struct {
		options      Options
		option, part string
	}{
		{Options{Labels: "a=b gpu"}, "labels", "gpu"},
		{Options{Labels: "node-role.kubernetes.io/control-plane="}, "labels", "set by the charm"},
		{Options{Taints: "a:Never"}, "register-with-taints", "a:Never"},
		{Options{Sysctl: "net.ipv4.ip_forward: 0"}, "sysctl", "needs net.ipv4.ip_forward=1"},
		{Options{KubeletArgs: "--node-ip 10.0.0.1"}, "kubelet-extra-args", "--node-ip"},
		{Options{KubeletArgs: "Anonymous_Auth=true"}, "kubelet-extra-args", "--anonymous-auth"},
		{Options{KubeletArgs: "healthz-port=0"}, "kubelet-extra-args", "--healthz-port"},
		{Options{KubeletArgs: "--version"}, "kubelet-extra-args", "--version"},
		{Options{KubeletConfig: "maxPods: many"}, "kubelet-extra-config", "maxPods"},
		{Options{KubeletConfig: "maxPods: 1\n\tpodsPerCore: 2"}, "kubelet-extra-config", "line 2"},
		{Options{ProxyArgs: "cleanup"}, "proxy-extra-args", "--cleanup"},
		{Options{ProxyArgs: "conntrack-min=many"}, "proxy-extra-args", `--conntrack-min cannot be "many"`},
		{Options{ProxyArgs: "iptables-sync-period=5"}, "proxy-extra-args", "--iptables-sync-period"},
	} {
		_, err := c.options.Parse()
		cause := reason.Of(err)
		if cause == nil || cause.Level != reason.LevelBlocked || !strings.HasPrefix(cause.Line(), "option "+c.option+": ") || !strings.Contains(cause.Line(), c.part) {
			t.Errorf("got %v, want option %s blocked for %q", err, c.option, c.part)
		}
	}
}

func TestEitherOptionAllowsCgroupV1(t *testing.T) {
	for given, want := range map[Options]bool{
		{}:                                    false,
		{KubeletConfig: "failCgroupV1: true"}: false,
		{KubeletConfig: "failCgroupV1: false\nfieldOfANewerRelease: 1"}:      true,
		{KubeletArgs: "--fail-cgroupv1 False"}:                               true,
		{KubeletArgs: "fail-cgroupv1", KubeletConfig: "failCgroupV1: false"}: false,
	} {
		if got, err := given.Parse(); err != nil || got.onCgroupV1 != want {
			t.Errorf("%+v: got %t (%v), want %t", given, got.onCgroupV1, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("a=b", "net.ipv4.ip_forward: 1", "maxPods: 5\nevictionHard: {memory.available: 1Gi}")
	f.Add("[", "{a: [1]}", "evictionHard: null")
	f.Fuzz(func(t *testing.T, labels, sysctl, config string) {
		s, err := Options{Labels: labels, Sysctl: sysctl, KubeletConfig: config}.Parse()
		if err != nil {
			if !strings.HasPrefix(reason.Of(err).Line(), "option ") {
				t.Errorf("%v names no option", err)
			}
			return
		}
		extra, refusal := withoutOwnedFields(s.kubeletConfig, kubeletv1beta1.KubeletConfiguration{})
		if refusal != nil {
			return
		}
		const ours = `"port":10250`
		merged, err := extra.Over([]byte("{" + ours + "}"))
		if err != nil || s.sysctls["net.ipv4.ip_forward"] != "1" || !strings.Contains(strings.ReplaceAll(string(merged), " ", ""), ours) {
			t.Errorf("it accepts %v and %s (%v)", s.sysctls, merged, err)
		}
	})
}
