package node

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	proxyv1alpha1 "k8s.io/kube-proxy/config/v1alpha1"

	"leadline/lib/base/disk"
	"leadline/lib/base/options"
	"leadline/lib/kube"
	"leadline/lib/machine/supervisor"
)

// proxyHealthAddress is on every interface, because load balancers check it.
const proxyHealthAddress = "0.0.0.0:10256"

func (n Node) runProxy(ctx context.Context, e enrolled) error {
	if e.cluster.NoProxy {
		return n.dropProxy(ctx)
	}
	config := proxyv1alpha1.KubeProxyConfiguration{
		TypeMeta:           metav1.TypeMeta{APIVersion: proxyv1alpha1.SchemeGroupVersion.String(), Kind: "KubeProxyConfiguration"},
		Mode:               "iptables",
		HostnameOverride:   e.self.Name,
		BindAddress:        e.self.Addr.String(),
		ClusterCIDR:        e.cluster.PodRanges().String(),
		HealthzBindAddress: proxyHealthAddress,
	}
	config.ClientConnection.Kubeconfig = kube.KubeconfigFile(n.Paths, identity)
	// A container shares these limits with its host, and may not change them.
	if !n.machine().CanSetConntrack() {
		config.Conntrack.MaxPerCore = new(int32(0))
	}
	if n.machine().InUserNamespace() {
		config.Conntrack.TCPEstablishedTimeout, config.Conntrack.TCPCloseWaitTimeout = new(metav1.Duration), new(metav1.Duration)
	}
	service := n.Service(e.self.Payload, Proxy)
	if err := configureProxy(&service, n.Paths.Config("kube-proxy.json"), config, e.self.Settings); err != nil {
		return err
	}
	service.Inputs, service.Steps = []string{n.tls().Cert}, e.steps
	service.Health = supervisor.Health{URL: "http://127.0.0.1:10256/livez"}
	service.DryRun = supervisor.DryRun{Args: []string{"--write-config-to=" + os.DevNull}, Extra: e.self.Settings.proxyConfig}
	return n.Services.Ensure(ctx, service)
}

// dropProxy takes kube-proxy's rules away with it. They would go on leading Services to pods that are long gone.
func (n Node) dropProxy(ctx context.Context) error {
	mark := n.Paths.State("proxy-rules")
	if n.Services.Started(Proxy) {
		if err := errors.Join(disk.Write(mark, nil, disk.Private), n.Services.Stop(ctx, Proxy)); err != nil {
			return err
		}
	}
	if !disk.Exists(mark) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if said, err := exec.CommandContext(ctx, n.Paths.Program(Proxy), "--cleanup").CombinedOutput(); err != nil {
		n.Log(ctx, "kube-proxy has left some of its rules: %v: %s", err, said)
	}
	return disk.Remove(mark)
}

// configureProxy gives the service its file, with the operator's fields over it and then what their flags say.
func configureProxy(service *supervisor.Service, path string, config proxyv1alpha1.KubeProxyConfiguration, s Settings) error {
	const option = "proxy-extra-config"
	ours, err := json.Marshal(config)
	if err != nil {
		return err
	}
	extra, err := s.proxyConfig.Without(ours, "clientConnection.kubeconfig", "hostnameOverride", "clusterCIDR", "healthzBindAddress")
	if err != nil {
		service.Refusal = options.Invalid(option, err)
	}
	file, byFields, err := supervisor.Overlay(path, config, option, extra)
	if err != nil {
		return err
	}
	byFlags := supervisor.Override{Option: "proxy-extra-args", Args: s.proxyArgs}
	if len(s.proxyFields) > 0 {
		merged, err := s.proxyFields.Over([]byte(byFields.Over(file).Content))
		if err != nil {
			return err
		}
		byFlags.Files = []supervisor.File{{Path: path, Content: string(merged)}}
	}
	service.Args = options.Args{{Name: "config", Value: path}}
	service.Files, service.Overrides = []supervisor.File{file}, []supervisor.Override{byFields, byFlags}
	return nil
}
