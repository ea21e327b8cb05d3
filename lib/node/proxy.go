package node

import (
	"context"
	"os"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	proxyv1alpha1 "k8s.io/kube-proxy/config/v1alpha1"

	"leadline/lib/base/options"
	"leadline/lib/kube"
	"leadline/lib/machine/supervisor"
)

func (n Node) runProxy(ctx context.Context, e enrolled) error {
	config := proxyv1alpha1.KubeProxyConfiguration{
		TypeMeta:         metav1.TypeMeta{APIVersion: proxyv1alpha1.SchemeGroupVersion.String(), Kind: "KubeProxyConfiguration"},
		Mode:             "iptables",
		HostnameOverride: e.self.Name,
		BindAddress:      e.self.Addr.String(),
		ClusterCIDR:      e.cluster.PodRange.String(),
		// Load balancers check this port, so it listens on every address.
		HealthzBindAddress: "0.0.0.0:10256",
	}
	config.ClientConnection.Kubeconfig = kube.KubeconfigFile(n.Paths, identity)
	// A container shares these limits with its host, and may not change them.
	if !n.machine().CanSetConntrack() {
		config.Conntrack.MaxPerCore = new(int32(0))
	}
	if n.machine().InUserNamespace() {
		config.Conntrack.TCPEstablishedTimeout, config.Conntrack.TCPCloseWaitTimeout = new(metav1.Duration), new(metav1.Duration)
	}
	file, override, err := supervisor.Overlay(n.Paths.Config("kube-proxy.json"), config, "proxy-extra-config", e.self.Settings.proxyConfig)
	if err != nil {
		return err
	}
	service := n.Service(e.self.Payload, Proxy)
	service.Args = options.Args{{Name: "config", Value: file.Path}}
	service.Files = []supervisor.File{file}
	service.Inputs = []string{n.tls().Cert}
	service.Overrides = []supervisor.Override{override, {Option: "proxy-extra-args", Args: e.self.Settings.proxyArgs}}
	service.Health = supervisor.Health{URL: "http://127.0.0.1:10256/livez"}
	service.DryRun = supervisor.DryRun{Args: []string{"--write-config-to=" + os.DevNull}, Extra: e.self.Settings.proxyConfig}
	return n.Services.Ensure(ctx, service)
}
