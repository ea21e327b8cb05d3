package smoke

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"

	"leadline/lib/kube"
)

const serviceIP, nodePort = "10.96.0.9", 30080

// cluster runs pods and carries their calls, except the one that is broken.
type cluster struct {
	*fake.Clientset
	// answers maps what the smoke program may be asked to what it prints.
	answers map[string]string
	// broken is the start of "NODE ARGUMENTS", or of "NODE logs" or "NODE start".
	broken string
}

func readyNode(name string) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	if strings.HasPrefix(name, "master") {
		node.Labels = map[string]string{kube.ControlPlaneLabel: ""}
	}
	return node
}

func newCluster(broken string, objects ...runtime.Object) *cluster {
	c := &cluster{Clientset: fake.NewSimpleClientset(objects...), answers: map[string]string{}, broken: broken}
	var backend string
	c.PrependReactor("create", "*", func(action k8stesting.Action) (bool, runtime.Object, error) {
		switch object := action.(k8stesting.CreateAction).GetObject().(type) {
		case *corev1.Service:
			object.Spec.ClusterIP, object.Spec.Ports[0].NodePort = serviceIP, nodePort
			backend = "smoke-" + object.Spec.Selector[podLabel]
			c.answers["resolve smoke."+action.GetNamespace()+".svc"] = serviceIP
			c.answers["get http://"+serviceIP+":80"] = backend
		case *corev1.Pod:
			node := object.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0].MatchFields[0].Values[0]
			object.Spec.NodeName, object.Status.HostIP, object.Status.PodIP = node, node, object.Name
			c.answers["get http://"+object.Name+":8080"] = object.Name
			c.answers[fmt.Sprintf("get http://%s:%d", node, nodePort)] = backend
			if c.fails(object, "start") != nil {
				object.Status.ContainerStatuses = []corev1.ContainerStatus{
					{Image: "smoke:1", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImageNeverPull"}}},
				}
			} else {
				object.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
			}
		}
		return false, nil, nil
	})
	return c
}

func (c *cluster) fails(pod *corev1.Pod, what string) error {
	if c.broken != "" && strings.HasPrefix(pod.Spec.NodeName+" "+what, c.broken) {
		return errors.New("no route")
	}
	return nil
}

func (c *cluster) Exec(ctx context.Context, pod *corev1.Pod, args ...string) (string, error) {
	command := strings.Join(args, " ")
	return c.answers[strings.Replace(command, "127.0.0.1", pod.Name, 1)], errors.Join(ctx.Err(), c.fails(pod, command))
}

func (c *cluster) Logs(_ context.Context, pod *corev1.Pod) (string, error) {
	return "serving on :8080\n", c.fails(pod, "logs")
}

// run returns the report, and the namespaces that are left.
func (c *cluster) run(t *testing.T) (Report, []string) {
	report := Test{Client: &kube.Client{Interface: c}, Console: c, Image: "smoke:1", Runner: "master/0", Limits: DefaultLimits()}.Run(t.Context())
	list, err := c.CoreV1().Namespaces().List(t.Context(), metav1.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	var left []string
	for _, namespace := range list.Items {
		left = append(left, namespace.Name)
	}
	return report, left
}

func TestFailureNamesItsStepAndCause(t *testing.T) {
	for broken, want := range map[string]string{
		"":                               "<nil>",
		"worker start":                   "step pods-start failed: a pod lacks image smoke:1 on worker",
		"worker get":                     "step exec failed: cannot run a command in a pod on worker: no route",
		"master logs":                    "step logs failed: cannot read the log of a pod on master: no route",
		"worker get http://smoke-0":      "step pod-to-pod failed: a pod on worker cannot reach one on master: no route",
		"master get http://smoke-1":      "step pod-to-pod failed: a pod on master cannot reach one on worker: no route",
		"master get http://" + serviceIP: "step service failed: a pod on master cannot reach a Service served on worker: no route",
		"worker resolve":                 "step dns failed: a pod on worker cannot resolve a Service's name: no route",
		"worker get http://master":       "step node-port failed: a pod on worker cannot reach a NodePort on master: no route",
	} {
		synctest.Test(t, func(t *testing.T) {
			report, left := newCluster(broken, readyNode("worker"), readyNode("master")).run(t)
			failed := slices.DeleteFunc(slices.Clone(report.Steps), func(step Result) bool { return step.Verdict() != "failed" })
			if got := fmt.Sprint(report.Err()); got != want || len(failed) > 1 || len(left) > 0 {
				t.Errorf("got %q, want %q; namespaces left: %v\n%s", got, want, left, report)
			}
		})
	}
}

func TestOneNodeAndLeftovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		leftover := func(name, runner string, age time.Duration) *corev1.Namespace {
			return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
				Name: name, CreationTimestamp: metav1.NewTime(time.Now().Add(-age)),
				Labels: map[string]string{namespaceLabel: "true"}, Annotations: map[string]string{runnerAnnotation: runner},
			}}
		}
		report, left := newCluster("", readyNode("master"), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "default"}},
			leftover("killed", "master/0", time.Second), leftover("running", "master/1", time.Second), leftover("old", "master/1", time.Hour)).run(t)
		if diff := cmp.Diff([]string{"default", "running"}, left); diff != "" || report.Err() != nil {
			t.Error(diff, report)
		}
	})
}

func TestNoUsableNode(t *testing.T) {
	cordoned := readyNode("worker")
	cordoned.Spec.Unschedulable = true
	report, _ := newCluster("", cordoned, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "down"}}).run(t)
	if text := report.String(); !strings.Contains(text, "no node is Ready and uncordoned, of 2") || strings.Count(text, "not run") != 6 {
		t.Error(text)
	}
}

func TestLargeClusterIsSampledWithAMaster(t *testing.T) {
	var nodes []corev1.Node
	for i := range 20 {
		nodes = append(nodes, *readyNode(fmt.Sprint("worker", i)), *readyNode(fmt.Sprint("master", i)))
	}
	var roles string
	for _, node := range choose(nodes) {
		roles += node.Name[:1]
	}
	if roles != "mwwww" {
		t.Errorf("chose %s, want a master and then four workers", roles)
	}
}
