// Package netpolicy enforces NetworkPolicy on one node, with kube-router's
// controller. That one ends its process when iptables fails, so the agent runs
// it in a process of its own.
package netpolicy

import (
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
	"github.com/cloudnativelabs/kube-router/v2/pkg/utils"
	"github.com/coreos/go-iptables/iptables"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"leadline/lib/duty"
	"leadline/lib/kube"
)

const (
	// Synced is the line that Enforce writes whenever the kernel has taken all the rules.
	Synced = "network policy: in force"
	// repairInterval is how soon rules come back that someone has flushed.
	repairInterval = 20 * time.Second
)

var (
	failureLine = regexp.MustCompile(`^(?:F\d{4} .*?\] |E\d{4} .*?\] Aborting sync\. |error: )(.+)`)
	// iptablesSaid finds iptables' own words, which come too late in the line for a status.
	iptablesSaid = regexp.MustCompile(`iptables-restore: exit status \d+ \((?:iptables\S* v\S+ \(\w+\): +)?(.+?)\)?$`)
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

// newInformer follows one kind of object in all namespaces.
func newInformer(client cache.Getter, resource string, kind runtime.Object) cache.SharedIndexInformer {
	return cache.NewSharedIndexInformer(cache.NewListWatchFromClient(client, resource, "", fields.Everything()), kind, 0,
		cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
}

// Policies follows the cluster's policies.
func Policies(client *kube.Client) cache.SharedIndexInformer {
	return newInformer(client.NetworkingV1().RESTClient(), "networkpolicies", &networkingv1.NetworkPolicy{})
}

// Enforce keeps the node's rules in step with the cluster until ctx ends, and then leaves them in force.
func Enforce(ctx context.Context, policy duty.Policy, out io.Writer) error {
	client, err := kube.Open(policy.Kubeconfig, 0, nil)
	if err != nil {
		return err
	}
	ipt, err := iptables.New()
	if err != nil {
		return fmt.Errorf("cannot run iptables: %w", err)
	}
	core := client.CoreV1().RESTClient()
	pods, namespaces, policies := newInformer(core, "pods", &corev1.Pod{}), newInformer(core, "namespaces", &corev1.Namespace{}), Policies(client)
	controller, err := netpol.NewNetworkPolicyController(client, &options.KubeRouterConfig{
		ClusterIPCIDRs: []string{policy.ServiceRange.String()}, NodePortRange: fmt.Sprintf("%d-%d", kube.FirstNodePort, kube.LastNodePort),
		HostnameOverride: policy.Node, EnableIPv4: true, IPTablesSyncPeriod: repairInterval,
	}, pods, policies, namespaces, new(sync.Mutex),
		map[corev1.IPFamily]utils.IPTablesHandler{corev1.IPv4Protocol: ipt},
		map[corev1.IPFamily]utils.IPSetHandler{corev1.IPv4Protocol: newSets(func() { fmt.Fprintln(out, Synced) })})
	if err != nil {
		return err
	}
	for informer, handler := range map[cache.SharedIndexInformer]cache.ResourceEventHandler{
		pods: controller.PodEventHandler, namespaces: controller.NamespaceEventHandler, policies: controller.NetworkPolicyEventHandler,
	} {
		if _, err := informer.AddEventHandler(handler); err != nil {
			return err
		}
		go informer.RunWithContext(ctx)
	}
	listing, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if !cache.WaitForCacheSync(listing.Done(), pods.HasSynced, namespaces.HasSynced, policies.HasSynced) {
		return errors.New("cannot list the cluster's pods")
	}

	heartbeats := make(chan *healthcheck.ControllerHeartbeat)
	var running sync.WaitGroup
	running.Add(1)
	go controller.Run(heartbeats, ctx.Done(), &running)
	for {
		select {
		case <-heartbeats:
		case <-ctx.Done():
			return nil
		}
	}
}
