// Package netpolicy enforces NetworkPolicy on one node, with kube-router's
// controller. That one ends its process when iptables fails, so the agent runs
// it in a process of its own.
package netpolicy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"sync"
	"time"

	"github.com/cloudnativelabs/kube-router/v2/pkg/controllers/netpol"
	"github.com/cloudnativelabs/kube-router/v2/pkg/healthcheck"
	"github.com/cloudnativelabs/kube-router/v2/pkg/options"
	"github.com/cloudnativelabs/kube-router/v2/pkg/svcip"
	"github.com/cloudnativelabs/kube-router/v2/pkg/utils"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/family"
	"leadline/lib/base/layout"
	"leadline/lib/kube"
)

const (
	// Synced is the line that Enforce writes whenever the kernel has taken all the rules.
	Synced = "network policy: in force"
	// repairInterval is how soon rules come back that someone has flushed.
	repairInterval = 20 * time.Second
)

var (
	failureLine = regexp.MustCompile(`^(?:F\d{4} .*?\] |E\d{4} .*?\] full sync of network policies failed: |error: )(.+)`)
	// iptablesSaid finds iptables' own words, which come too late in the line for a status.
	iptablesSaid = regexp.MustCompile(`tables-restore: exit status \d+ \((?:ip6?tables\S* v\S+ \(\w+\): +)?(.+?)\)?$`)
)

// Failure returns what a line of the process's output says has failed, or "".
func Failure(line string) string {
	match := failureLine.FindStringSubmatch(line)
	if match == nil {
		return ""
	}
	if said := iptablesSaid.FindStringSubmatch(match[1]); said != nil {
		return "iptables: " + said[1]
	}
	return match[1]
}

// hostAddress returns the one by which the controller tells the node's own pods.
func hostAddress(ctx context.Context, client *kube.Client, name string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	node, err := client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return "", fmt.Errorf("cannot read its Node: %w", err)
	}
	for _, address := range node.Status.Addresses {
		if address.Type == corev1.NodeInternalIP {
			return address.Address, nil
		}
	}
	return "", errors.New("its Node has no address")
}

// Enforce keeps the node's rules in step with the cluster until ctx ends, and then leaves them in force.
func Enforce(ctx context.Context, paths layout.Paths, policy agentapi.Policy, out io.Writer) error {
	client, err := kube.Open(policy.Kubeconfig, 0, nil)
	if err != nil {
		return err
	}
	host, err := hostAddress(ctx, client, policy.Node)
	if err := errors.Join(err, standInForIpset(paths)); err != nil {
		return err
	}
	sources := new(feed)
	controller, tables, err := newController(client, policy, sources)
	if err != nil {
		return err
	}

	here := place{gate: Gate{paths.Root}, node: policy.Node, host: host}
	changed := make(chan struct{}, 1)
	if err := here.gate.watch(ctx, changed); err != nil {
		return err
	}
	follower := newFollower(client, here, changed)
	go follower.run(ctx, func(now snapshot) {
		sources.offered.Set(now)
		controller.RequestFullSync()
	})
	if err := follower.awaitFirst(ctx); err != nil {
		return err
	}

	kernel := &trialRules{tables: tables}
	kernel.renewed() // Those that are there now are an earlier process's.
	// The controller beats before each sync and after it, whatever the outcome.
	beats := make(chan *healthcheck.ControllerHeartbeat)
	var running sync.WaitGroup
	running.Add(1)
	go controller.Run(beats, ctx.Done(), &running)
	for ended := false; ; ended = !ended {
		select {
		case <-beats:
		case <-ctx.Done():
			return nil
		}
		if ended && kernel.renewed() {
			fmt.Fprintln(out, Synced)
			here.gate.admit(sources.taken.Get().arrivals)
		}
	}
}

func newController(client *kube.Client, policy agentapi.Policy, sources netpol.Informers) (netpol.NetworkPolicyController, map[corev1.IPFamily]utils.IPTablesHandler, error) {
	config := &options.KubeRouterConfig{
		NodePortRange: cmp.Or(policy.NodePorts, "30000-32767"), HostnameOverride: policy.Node, IPTablesSyncPeriod: repairInterval,
		EnableIPv4: true, EnableIPv6: policy.ServiceRange6.IsValid(), ClusterIPCIDRs: family.Texts(policy.ServiceRange, policy.ServiceRange6),
	}
	ranges, err := svcip.NewValidator(svcip.Config{ClusterIPCIDRs: config.ClusterIPCIDRs, EnableIPv4: true, EnableIPv6: config.EnableIPv6})
	if err != nil {
		return nil, nil, err
	}
	tables, sets, err := netpol.NewIPTablesHandlers(config)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot run iptables: %w", err)
	}
	controller, err := netpol.NewNetworkPolicyController(client, config, sources, new(sync.Mutex), nil, tables, sets, ranges, nil)
	return controller, tables, err
}
