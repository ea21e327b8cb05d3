package node

import (
	"cmp"
	"context"
	"os"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubeletv1beta1 "k8s.io/kubelet/config/v1beta1"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/disk"
	"leadline/lib/base/options"
	"leadline/lib/base/reason"
	"leadline/lib/interfaces/cloudrel"
	"leadline/lib/kube"
	"leadline/lib/kube/workload"
	"leadline/lib/machine/supervisor"
	"leadline/lib/node/containerd"
	"leadline/lib/release/catalog"
)

// CodeNodeNotReady is a kubelet that runs and does not report its Node ready.
const CodeNodeNotReady reason.Code = "node-not-ready"

// Started is a node whose kubelet runs.
type Started struct {
	// JustNow is set in the hook that first starts kubelet, which waits a little for what follows from that.
	JustNow bool

	enrolled
}

// runKubelet is the step behind the gate.
func (n Node) runKubelet(ctx context.Context, e enrolled, cloud cloudrel.Link) (Started, error) {
	resolvers, _ := n.machine().Resolvers()
	if err := disk.Write(n.resolvConf(), resolvers, disk.Public); err != nil {
		return Started{}, err
	}
	reserved, unreserved := n.reserve(ctx, e)
	service := n.Service(e.self.Payload, Kubelet)
	if err := n.configureKubelet(&service, n.kubeletConfig(e, reserved), e); err != nil {
		return Started{}, err
	}
	service.Args = options.Args{
		{Name: "config", Value: n.kubeletFile()},
		{Name: "kubeconfig", Value: kube.KubeconfigFile(n.Paths, identity)},
		{Name: "hostname-override", Value: e.self.Name},
		{Name: "node-ip", Value: strings.Join(e.cluster.NodeAddresses(e.self.Addr, e.self.Addr6), ",")},
	}
	if cloud.Offer.Managed {
		service.Args = append(service.Args, options.Arg{Name: "cloud-provider", Value: "external"})
	}
	service.Inputs, service.Steps = []string{n.tls().Cert}, e.steps
	service.Mend = n.dropCheckpoints
	service.Health = supervisor.Health{URL: "http://127.0.0.1:10248/healthz"}
	// kubelet acts on --version before it reads its file, but opens its kubeconfig before it touches the machine.
	service.DryRun = supervisor.DryRun{
		Args:  []string{"--kubeconfig=" + supervisor.Nowhere, "--lock-file=", "--exit-on-lock-contention=false"},
		Extra: e.self.Settings.kubeletConfig,
	}

	if _, err := n.UpdatePlan(ctx, func(plan *agentapi.Plan) { plan.StandIns = nil; n.watchPods(plan, e) }); err != nil {
		return Started{}, err
	}
	started := Started{JustNow: !n.Services.Started(Kubelet), enrolled: e}
	return started, cmp.Or(n.Services.Ensure(ctx, service), unreserved)
}

// dropCheckpoints deletes kubelet's record of which pod has which CPUs or memory, if it will not start
// with that. It refuses one that was made under another policy, another reservation or other hardware.
func (n Node) dropCheckpoints(complaint string) (dropped bool) {
	for _, manager := range []string{"cpu", "memory"} {
		if strings.Contains(complaint, manager+" manager") {
			dropped = os.Remove(n.Paths.Host(kube.KubeletRoot, manager+"_manager_state")) == nil || dropped
		}
	}
	return dropped
}

// resolvConf lists the machine's resolvers without those on loopback, which a
// pod cannot reach and through which CoreDNS would loop.
func (n Node) resolvConf() string { return n.Paths.Config("resolv.conf") }

func (n Node) kubeletFile() string { return n.Paths.Config("kubelet.json") }

func (n Node) kubeletConfig(e enrolled, reserved reservation) kubeletv1beta1.KubeletConfiguration {
	tls, cluster := n.tls(), e.cluster
	return kubeletv1beta1.KubeletConfiguration{
		TypeMeta: metav1.TypeMeta{APIVersion: kubeletv1beta1.SchemeGroupVersion.String(), Kind: "KubeletConfiguration"},
		Authentication: kubeletv1beta1.KubeletAuthentication{
			X509:      kubeletv1beta1.KubeletX509Authentication{ClientCAFile: tls.CA},
			Webhook:   kubeletv1beta1.KubeletWebhookAuthentication{Enabled: new(true)},
			Anonymous: kubeletv1beta1.KubeletAnonymousAuthentication{Enabled: new(false)},
		},
		Authorization:            kubeletv1beta1.KubeletAuthorization{Mode: kubeletv1beta1.KubeletAuthorizationModeWebhook},
		TLSCertFile:              tls.Cert,
		TLSPrivateKeyFile:        tls.Key,
		ContainerRuntimeEndpoint: "unix://" + containerd.Socket,
		CgroupDriver:             n.machine().CgroupDriver(),
		ClusterDNS:               []string{cluster.DNSService().String()},
		ClusterDomain:            cluster.Domain,
		ResolverConfig:           new(n.resolvConf()),
		FeatureGates:             n.kubeletGates(catalog.Version(e.self.Version())),
		FailSwapOn:               new(false),
		SystemReserved:           reserved.config(),
		PodPidsLimit:             new(podProcesses(n.machine().Size())),
		// Pods that others depend on, such as the DNS, stop in the last third.
		ShutdownGracePeriod:             metav1.Duration{Duration: supervisor.ShutdownDelay},
		ShutdownGracePeriodCriticalPods: metav1.Duration{Duration: supervisor.ShutdownDelay / 3},
		// Sizes, since kubelet's percentages evict from a large disk that has room to spare.
		EvictionHard: map[string]string{
			"memory.available": "100Mi", "nodefs.available": "1Gi", "imagefs.available": "1Gi",
			"nodefs.inodesFree": "5%", "imagefs.inodesFree": "5%",
		},
	}
}

// kubeletGates lets kubelet do without /dev/kmsg and the kernel's settings in a user namespace.
func (n Node) kubeletGates(version catalog.Version) map[string]bool {
	const onByDefault = "1.37"
	if !n.machine().InUserNamespace() || version.Ahead(onByDefault) >= 0 {
		return nil
	}
	return map[string]bool{"KubeletInUserNamespace": true}
}

// awaitReady waits for kubelet to report its Node ready.
func (n Node) awaitReady(ctx context.Context, e Started) error {
	if !e.apiReachable {
		return reason.Waiting(CodeNodeNotReady, "kubelet cannot report to the API")
	}
	report, err := n.Await(ctx, func(r agentapi.Report) bool { return r.Node.Ready || !e.JustNow })
	if err != nil || report.Node.Ready {
		return err
	}
	client, err := Client(n.Unit)
	if err != nil {
		return err
	}
	node, err := client.CoreV1().Nodes().Get(ctx, e.self.Name, metav1.GetOptions{})
	if err != nil {
		return reason.Waiting(CodeNodeNotReady, "the API does not say whether node %s is ready", e.self.Name).WithDetail("%v", err)
	}
	switch ready := kube.Condition(node, corev1.NodeReady); ready.Status {
	case corev1.ConditionTrue:
		return nil
	case corev1.ConditionFalse:
		return reason.Waiting(CodeNodeNotReady, "node %s is not ready: %s", node.Name, ready.Message)
	default:
		if said := n.Daemon.LastErrorAbout(ctx, Kubelet, n.Now().Add(-time.Minute), "node status", "register node", "lease"); said != "" && kube.Started(node) {
			return reason.Waiting(CodeNodeNotReady, "kubelet does not report on node %s: %s", node.Name, workload.Gist(said)).WithDetail("%s", said)
		}
		return reason.Waiting(CodeNodeNotReady, "kubelet has yet to report on node %s", node.Name)
	}
}
