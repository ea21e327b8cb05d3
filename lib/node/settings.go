package node

import (
	"errors"
	"maps"
	"strconv"

	proxyv1alpha1 "k8s.io/kube-proxy/config/v1alpha1"
	kubeletv1beta1 "k8s.io/kubelet/config/v1beta1"

	"leadline/lib/base/options"
	"leadline/lib/charm/unit"
	"leadline/lib/kube"
	"leadline/lib/node/containerd"
)

// Options are those that masters and workers share.
type Options struct {
	unit.CommonOptions
	Labels        string `json:"labels"`
	Taints        string `json:"register-with-taints"`
	Sysctl        string `json:"sysctl"`
	KubeletArgs   string `json:"kubelet-extra-args"`
	KubeletConfig string `json:"kubelet-extra-config"`
	ProxyArgs     string `json:"proxy-extra-args"`
	ProxyConfig   string `json:"proxy-extra-config"`
}

// Settings are Options, parsed.
type Settings struct {
	labels        map[string]string
	taints        []options.Taint
	sysctls       map[string]string
	kubeletArgs   options.Args
	kubeletConfig options.Document
	proxyArgs     options.Args
	// proxyFields is what the other flags of proxy-extra-args say.
	proxyConfig, proxyFields options.Document
	// onCgroupV1 is set if kubelet is told to run on cgroup v1.
	onCgroupV1 bool
}

// Parse implements unit.Options.
func (o Options) Parse() (Settings, error) {
	var p unit.Parser
	var kubelet kubeletv1beta1.KubeletConfiguration
	s := Settings{
		labels:  unit.Option(&p, "labels", o.Labels, parseLabels),
		taints:  unit.Option(&p, "register-with-taints", o.Taints, options.Taints),
		sysctls: unit.Option(&p, "sysctl", o.Sysctl, parseSysctls),
		kubeletArgs: p.Args("kubelet-extra-args", o.KubeletArgs,
			"config", "config-dir", "kubeconfig", "bootstrap-kubeconfig", "hostname-override", "node-ip", "address=0.0.0.0", "port=10250",
			"healthz-port=10248", "healthz-bind-address=127.0.0.1", "client-ca-file", "tls-cert-file", "tls-private-key-file",
			"rotate-certificates=false", "rotate-server-certificates=false", "anonymous-auth=false", "authorization-mode=Webhook",
			"container-runtime-endpoint=unix://"+containerd.Socket, "root-dir="+kube.KubeletRoot, "register-node=true", "register-with-taints", "node-labels"),
		kubeletConfig: p.Document("kubelet-extra-config", o.KubeletConfig, &kubelet),
		proxyConfig:   p.Document("proxy-extra-config", o.ProxyConfig, &proxyv1alpha1.KubeProxyConfiguration{}),
	}
	proxyArgs := p.Args("proxy-extra-args", o.ProxyArgs,
		"config", "kubeconfig", "master", "hostname-override", "cluster-cidr", "cleanup", "init-only", "write-config-to", "healthz-bind-address="+proxyHealthAddress, "healthz-port=10256")
	var err error
	s.proxyArgs, s.proxyFields, err = proxyFields(proxyArgs)
	p.Check("proxy-extra-args", err)
	s.onCgroupV1 = allowsCgroupV1(kubelet, s.kubeletArgs)
	return s, p.Err()
}

// allowsCgroupV1 lets a flag override the file, as kubelet does.
func allowsCgroupV1(config kubeletv1beta1.KubeletConfiguration, args options.Args) bool {
	if value, given := args.Get("fail-cgroupv1"); given {
		fails, err := strconv.ParseBool(value)
		return err == nil && !fails
	}
	return config.FailCgroupV1 != nil && !*config.FailCgroupV1
}

// Taints returns those that the options give the Node.
func (s Settings) Taints() []options.Taint { return s.taints }

func parseLabels(text string) (map[string]string, error) {
	labels, err := options.Labels(text)
	if _, claimed := labels[kube.ControlPlaneLabel]; claimed {
		return nil, errors.New(kube.ControlPlaneLabel + " is set by the charm")
	}
	return labels, err
}

// parseSysctls adds what the pod network needs, and refuses to turn that off.
func parseSysctls(text string) (map[string]string, error) {
	sysctls := map[string]string{"net.ipv4.ip_forward": "1", "net.bridge.bridge-nf-call-iptables": "1"}
	wanted, err := options.Sysctls(text)
	for key, needed := range sysctls {
		if value, set := wanted[key]; set && value != needed {
			return nil, errors.New("the pod network needs " + key + "=" + needed)
		}
	}
	maps.Copy(sysctls, wanted)
	return sysctls, err
}
