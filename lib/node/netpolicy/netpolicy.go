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
	"sync/atomic"
	"time"

	"github.com/cloudnativelabs/kube-router/v2/pkg/controllers/netpol"
	"github.com/cloudnativelabs/kube-router/v2/pkg/healthcheck"
	"github.com/cloudnativelabs/kube-router/v2/pkg/options"
	"github.com/cloudnativelabs/kube-router/v2/pkg/utils"
	"github.com/coreos/go-iptables/iptables"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"leadline/lib/agent/agentapi"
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

// trialPod returns a pod that is not there, at an address that no packet has. Its rules
// show whether the kernel can enforce a policy before the node has taken a real one.
func trialPod(ctx context.Context, client *kube.Client, name string) (*corev1.Pod, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	node, err := client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("cannot read its Node: %w", err)
	}
	trial := entry{Namespace: "leadline.local", Name: "trial", Node: name, IP: "127.255.255.254"}
	for _, address := range node.Status.Addresses {
		if address.Type == corev1.NodeInternalIP {
			trial.HostIP = cmp.Or(trial.HostIP, address.Address)
		}
	}
	return trial.pod(), nil
}

// Enforce keeps the node's rules in step with the cluster until ctx ends, and then leaves them in force.
func Enforce(ctx context.Context, policy agentapi.Policy, out io.Writer) error {
	client, err := kube.Open(policy.Kubeconfig, 0, nil)
	if err != nil {
		return err
	}
	ipt, err := iptables.New()
	if err != nil {
		return fmt.Errorf("cannot run iptables: %w", err)
	}
	trial, err := trialPod(ctx, client, policy.Node)
	if err != nil {
		return err
	}
	core := client.CoreV1().RESTClient()
	// The informer of pods never runs: the controller reads only its store, which followPods fills.
	pods, namespaces := newInformer(core, "pods", &corev1.Pod{}), newInformer(core, "namespaces", &corev1.Namespace{})
	policies := newInformer(client.NetworkingV1().RESTClient(), "networkpolicies", &networkingv1.NetworkPolicy{})
	controller, err := netpol.NewNetworkPolicyController(client, &options.KubeRouterConfig{
		ClusterIPCIDRs: []string{policy.ServiceRange.String()}, NodePortRange: cmp.Or(policy.NodePorts, "30000-32767"),
		HostnameOverride: policy.Node, EnableIPv4: true, IPTablesSyncPeriod: repairInterval,
	}, pods, dnsAliased{policies, pods.GetStore()}, namespaces, new(sync.Mutex),
		map[corev1.IPFamily]utils.IPTablesHandler{corev1.IPv4Protocol: ipt},
		map[corev1.IPFamily]utils.IPSetHandler{corev1.IPv4Protocol: newSets(func() { fmt.Fprintln(out, Synced) })})
	if err != nil {
		return err
	}
	for informer, handler := range map[cache.SharedIndexInformer]cache.ResourceEventHandler{
		namespaces: controller.NamespaceEventHandler, policies: controller.NetworkPolicyEventHandler,
	} {
		if _, err := informer.AddEventHandler(handler); err != nil {
			return err
		}
		go informer.RunWithContext(ctx)
	}
	var listed atomic.Bool
	go followPods(ctx, client, policy.Node, func(current []*corev1.Pod) {
		objects := []any{trial}
		for _, pod := range current {
			objects = append(objects, pod)
		}
		// It fails only on an object that has no name.
		_ = pods.GetStore().Replace(objects, "")
		listed.Store(true)
		controller.RequestFullSync()
	})
	listing, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if !cache.WaitForCacheSync(listing.Done(), listed.Load, namespaces.HasSynced, policies.HasSynced) {
		return errors.New("no master's agent lists the cluster's pods")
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
