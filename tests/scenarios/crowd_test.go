//go:build scenario

package scenarios

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"leadline/lib/base/loop"
	"leadline/lib/kube"
	"leadline/lib/kube/probes"
	"leadline/tests/lab"
)

const (
	crowdNodes, crowdPods, crowdNamespaces = 1000, 10_000, 10
	// crowdRange has a /24 for each node. The real ones get the first.
	crowdRange  = "10.128.0.0/13"
	crowdPrefix = "false-"
	// leaseEvery is twice kubelet's period, and statusEvery is kubelet's own.
	leaseEvery, statusEvery = 20 * time.Second, 5 * time.Minute
	churnEvery              = 200 * time.Millisecond
)

// crowd is Nodes and pods that are only objects in the API, for which it does a kubelet's part, as kwok does.
// All have the switch's address. The real nodes route to them, and probe none, since none names a version of kubelet.
type crowd struct {
	*cluster
	api   kubernetes.Interface
	image string
}

func newCrowd(c *cluster) crowd {
	config := c.restConfig()
	config.QPS, config.Timeout = -1, time.Minute
	api, err := kubernetes.NewForConfig(config)
	c.must(err)
	return crowd{c, api, c.smokeImage()}
}

// each calls do for 0 to count, several at a time.
func (c crowd) each(what string, count int, do func(ctx context.Context, i int) error) {
	c.t.Helper()
	began := time.Now()
	calls, ctx := errgroup.WithContext(c.t.Context())
	calls.SetLimit(16)
	for i := range count {
		calls.Go(func() error { return do(ctx, i) })
	}
	c.must(calls.Wait())
	c.logTook(began, fmt.Sprint(count, " ", what))
}

// meanwhile calls do again and again, beside the scenario. It goes on after an error, as a kubelet does.
func (c crowd) meanwhile(every time.Duration, do func(ctx context.Context, turn int) error) {
	var calls sync.WaitGroup
	ctx := c.t.Context()
	calls.Go(func() {
		ticks := time.Tick(every)
		for turn := 0; ctx.Err() == nil; turn++ {
			calls.Go(func() {
				if err := do(ctx, turn); err != nil && ctx.Err() == nil {
					c.t.Log(err)
				}
			})
			<-ticks
		}
	})
	c.t.Cleanup(calls.Wait)
}

func crowdNode(i int) string { return fmt.Sprintf("%s%04d", crowdPrefix, i) }

// crowdAddress returns one in the subnet of a node.
func crowdAddress(node, host int) netip.Addr {
	return netip.AddrFrom4([4]byte{10, byte(132 + node/256), byte(node), byte(host)})
}

// addNodes returns once all are there, each with the probe pods that the leading master makes.
func (c crowd) addNodes() {
	c.t.Helper()
	nodes, leases := c.api.CoreV1().Nodes(), c.api.CoordinationV1().Leases(corev1.NamespaceNodeLease)
	var added [crowdNodes]atomic.Bool
	c.meanwhile(leaseEvery/crowdNodes, func(ctx context.Context, turn int) (err error) {
		if i := turn % crowdNodes; added[i].Load() {
			patch := fmt.Appendf(nil, `{"spec":{"renewTime":%q}}`, time.Now().UTC().Format(metav1.RFC3339Micro))
			_, err = leases.Patch(ctx, crowdNode(i), types.MergePatchType, patch, metav1.PatchOptions{})
		}
		return err
	})
	c.each("Nodes", crowdNodes, func(ctx context.Context, i int) error {
		lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: crowdNode(i)}, Spec: coordinationv1.LeaseSpec{RenewTime: new(metav1.NowMicro())}}
		_, err := leases.Create(ctx, lease, metav1.CreateOptions{})
		if added[i].Store(true); err == nil {
			_, err = nodes.Create(ctx, c.node(i), metav1.CreateOptions{})
		}
		return err
	})
	c.meanwhile(statusEvery/crowdNodes, func(ctx context.Context, turn int) error {
		patch := fmt.Appendf(nil, `{"status":{"conditions":[{"type":"Ready","status":"True","lastHeartbeatTime":%q}]}}`, time.Now().UTC().Format(time.RFC3339))
		_, err := nodes.PatchStatus(ctx, crowdNode(turn%crowdNodes), patch)
		return err
	})
	for i := range crowdNamespaces {
		c.kubectl("create", "namespace", crowdNamespace(i))
	}
	c.each("probe pods", 2*crowdNodes, func(ctx context.Context, i int) error {
		name := []probes.Role{probes.Resident, probes.Starter}[i%2].On(crowdNode(i / 2))
		ctx, cancel := context.WithTimeout(ctx, settleLimit)
		defer cancel()
		for {
			pod, err := c.api.CoreV1().Pods(kube.ProbeNamespace).Get(ctx, name, metav1.GetOptions{})
			if err == nil && pod.Spec.NodeName != "" {
				return c.start(ctx, pod, crowdAddress(i/2, 2+i%2))
			}
			if !loop.Sleep(ctx, pollInterval) {
				return fmt.Errorf("pod %s is not made and scheduled: %w", name, ctx.Err())
			}
		}
	})
}

func (c crowd) node(i int) *corev1.Node {
	const flannel, images = "flannel.alpha.coreos.com/", 20
	room := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("8"), corev1.ResourceMemory: resource.MustParse("32Gi"), corev1.ResourcePods: resource.MustParse("110")}
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: crowdNode(i), Labels: map[string]string{corev1.LabelHostname: crowdNode(i), corev1.LabelOSStable: "linux"}, Annotations: map[string]string{
			kube.AddressAnnotation: lab.SwitchAddress, probes.ImageAnnotation: c.image,
			flannel + "kube-subnet-manager": "true", flannel + "backend-type": "vxlan", flannel + "public-ip": lab.SwitchAddress,
			flannel + "backend-data": fmt.Sprintf(`{"VNI":1,"VtepMAC":"02:78:00:00:%02x:%02x"}`, i/256, i%256),
		}},
		Spec: corev1.NodeSpec{PodCIDR: netip.PrefixFrom(crowdAddress(i, 0), 24).String(), Taints: []corev1.Taint{{Key: "false", Effect: corev1.TaintEffectNoSchedule}}},
		Status: corev1.NodeStatus{
			Capacity: room, Allocatable: room, Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: lab.SwitchAddress}},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady", LastHeartbeatTime: metav1.Now()}},
		},
	}
	for _, kind := range []corev1.NodeConditionType{corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure} {
		node.Status.Conditions = append(node.Status.Conditions, corev1.NodeCondition{Type: kind, Status: corev1.ConditionFalse, LastHeartbeatTime: metav1.Now()})
	}
	for image := range images {
		name := fmt.Sprint("registry.example/team/image-", image)
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{Names: []string{name + "@sha256:" + strings.Repeat("0", 64), name + ":1.0"}, SizeBytes: 1e8})
	}
	return node
}

func crowdNamespace(i int) string { return fmt.Sprint(crowdPrefix, i%crowdNamespaces) }

// addPods returns once all run. From then on the oldest is replaced five times a second.
func (c crowd) addPods() {
	c.t.Helper()
	c.each("pods", crowdPods, c.addPod)
	c.meanwhile(churnEvery, func(ctx context.Context, turn int) error {
		if err := c.api.CoreV1().Pods(crowdNamespace(turn)).Delete(ctx, fmt.Sprint("pod-", turn), *metav1.NewDeleteOptions(0)); err != nil {
			return err
		}
		return c.addPod(ctx, crowdPods+turn)
	})
}

func (c crowd) addPod(ctx context.Context, i int) error {
	pod, err := c.api.CoreV1().Pods(crowdNamespace(i)).Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("pod-", i), Labels: map[string]string{"app": fmt.Sprint("app-", i%500), "tier": "web"}},
		Spec: corev1.PodSpec{NodeName: crowdNode(i % crowdNodes), Containers: []corev1.Container{{
			Name: "web", Image: c.image, Ports: []corev1.ContainerPort{{Name: "web", ContainerPort: probes.Port}},
		}}},
	}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	return c.start(ctx, pod, crowdAddress(i%crowdNodes, 10+i/crowdNodes))
}

// start says that a pod runs.
func (c crowd) start(ctx context.Context, pod *corev1.Pod, addr netip.Addr) error {
	pod.ResourceVersion = "" // The scheduler may have written since.
	pod.Status.Phase, pod.Status.HostIP, pod.Status.PodIP = corev1.PodRunning, lab.SwitchAddress, addr.String()
	pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()})
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
		Name: pod.Spec.Containers[0].Name, Image: c.image, Ready: true, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}},
	}}
	_, err := c.api.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return err
}
