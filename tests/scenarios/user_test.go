//go:build scenario

package scenarios

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"leadline/tests/lab"
	"leadline/tests/oracle"
)

const (
	// promised is how long a failure may stay out of the status, and unrepaired.
	promised = time.Minute

	outsideName    = "intranet.example"
	quickPressure  = "evictionPressureTransitionPeriod: 5s"
	brokenTaint    = "leadline.local/broken"
	probeNamespace = "leadline-probes"
)

var reuse = flag.Bool("reuse", false, "have the scenarios that ask the oracle take the cluster that the lab holds, and deploy none")

// orReused returns the lab's cluster as it is with -reuse, and otherwise the shared one.
func orReused(t testing.TB, get func(testing.TB) *cluster) *cluster {
	t.Helper()
	if !*reuse {
		return get(t)
	}
	c := attach(t)
	c.waitActive()
	return c
}

// workers is a shared cluster of the fleet's shape, deployed with no fault in its way.
func workers(t testing.TB) *cluster {
	t.Helper()
	return orReused(t, func(t testing.TB) *cluster {
		return shared(t, "workers", fleetWorkers+2, func(c *cluster) { c.deployWorkers(2, fleetWorkers+1) })
	})
}

// deployWorkers puts a master on machine 0, etcd on machine 1, and a worker on each machine of a range.
func (c *cluster) deployWorkers(first, last lab.ID) {
	c.t.Helper()
	var machines []string
	for machine := first; machine <= last; machine++ {
		machines = append(machines, machine.String())
	}
	c.deployCharm("etcd", "etcd", "--to", "1")
	c.deployCharm("master", "kubernetes-master", "--to", "0")
	c.deployCharm("worker", "kubernetes-worker", "-n", fmt.Sprint(len(machines)), "--to", strings.Join(machines, ","),
		"--config", "kubelet-extra-config={"+quickPressure+"}")
	c.juju("integrate", "kubernetes-master", "etcd")
	c.juju("integrate", "kubernetes-worker", "kubernetes-master")
}

// kubeNode is one Kubernetes node by its three names.
type kubeNode struct {
	unit, name string
	machine    lab.ID
}

func (c *cluster) nodeOf(unit string) kubeNode {
	c.t.Helper()
	machine, err := lab.ParseID(c.unit(unit).Machine)
	c.must(err)
	return kubeNode{unit: unit, name: c.nodeOn(machine), machine: machine}
}

// nodes returns the master's node, and then the workers'.
func (c *cluster) nodes() []kubeNode {
	c.t.Helper()
	nodes := []kubeNode{c.nodeOf(master)}
	application, _ := c.status().Application("kubernetes-worker")
	for _, unit := range application.Units {
		nodes = append(nodes, c.nodeOf(unit.Name))
	}
	return nodes
}

// user is a cluster on which the oracle has its standing pods.
type user struct {
	*cluster
	oracle *oracle.Oracle
}

// serveNames runs a name server on the switch until the scenario ends.
func (c *cluster) serveNames(address, name string) {
	c.t.Helper()
	stop, err := c.lab.ServeNames(c.t.Context(), address, name)
	c.must(err)
	c.cleanup(func(context.Context) error { return stop() })
}

// serveOutside runs the machines' resolver and a web server beside them, and returns that server's URL.
func (c *cluster) serveOutside() string {
	c.t.Helper()
	c.serveNames(lab.SwitchAddress, outsideName)
	return c.serveHTTP(0, &http.Server{ReadHeaderTimeout: time.Second, Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})})
}

// serveHTTP runs a server on the switch until the scenario ends, and returns its URL. Port 0 picks a free one.
func (c *cluster) serveHTTP(port uint16, server *http.Server) string {
	c.t.Helper()
	listener, err := c.lab.Listen(c.t.Context(), port)
	c.must(err)
	go func() { _ = server.Serve(listener) }() // it ends with Close
	c.cleanup(func(context.Context) error { return server.Close() })
	return "http://" + listener.Addr().String()
}

func (c *cluster) installOracle(outsideURL string) *oracle.Oracle {
	c.t.Helper()
	config := oracle.Config{REST: c.restConfig(), Image: c.smokeImage(), OutsideName: outsideName, OutsideURL: outsideURL, Patience: cmp.Or(c.patience, 20*time.Second)}
	for _, node := range c.nodes() {
		config.Nodes = append(config.Nodes, node.name)
	}
	o, err := oracle.New(config)
	c.must(err)
	began := time.Now()
	c.must(o.Install(c.t.Context()))
	c.logTook(began, "the standing pods")
	return o
}

// withUser has the oracle on the cluster until the scenario ends.
func withUser(c *cluster) user {
	c.t.Helper()
	u := user{c, c.installOracle(c.serveOutside())}
	c.cleanup(u.oracle.Uninstall)
	return u
}

// in returns the same user for a subtest.
func (u user) in(t testing.TB) user { return user{attach(t), u.oracle} }

// works waits until the steps pass on a node.
func (u user) works(on kubeNode, within time.Duration, steps ...oracle.Step) {
	u.t.Helper()
	u.eventually(fmt.Sprintf("%q working on %s", steps, on.name), within, func() error {
		return u.oracle.Try(u.t.Context(), on.name, steps...).Err()
	})
}

// fails waits until a step fails on a node, and logs how.
func (u user) fails(on kubeNode, step oracle.Step) {
	u.t.Helper()
	u.eventually(fmt.Sprintf("%q failing on %s", step, on.name), unhurried, func() error {
		failures := u.oracle.Try(u.t.Context(), on.name, step)
		if failures[step] == nil {
			return errors.Join(errors.New("it does not fail"), failures.Err())
		}
		u.t.Log(failures.Err())
		return nil
	})
}

// recovered requires a node's unit to be active, the node to take pods, and all to work there.
func (u user) recovered(on kubeNode) {
	u.t.Helper()
	u.waitFor(on.unit+" active", unhurried, active(on.unit))
	u.waitNode(on.name, "is not tainted as broken", func(node *corev1.Node) bool { return !taintedBroken(node) })
	u.works(on, unhurried, oracle.OnNode()...)
}

func taintedBroken(node *corev1.Node) bool {
	for _, taint := range node.Spec.Taints {
		if taint.Key == brokenTaint && taint.Effect == corev1.TaintEffectNoSchedule {
			return true
		}
	}
	return false
}

// standingContainer identifies the running container of the oracle's standing pod.
func (u user) standingContainer(on kubeNode) string {
	u.t.Helper()
	pod, err := u.oracle.StandingPod(u.t.Context(), on.name)
	u.must(err)
	return pod.Status.ContainerStatuses[0].ContainerID
}

// repairsOf counts the repairs that the Events of a node tell of, or with no name, of all nodes.
func repairsOf(ctx context.Context, events eventLister, node string) (count int, err error) {
	selector := "reason=Repaired,involvedObject.kind=Node"
	if node != "" {
		selector += ",involvedObject.name=" + node
	}
	list, err := events.List(ctx, metav1.ListOptions{FieldSelector: selector})
	if err != nil {
		return 0, err
	}
	for _, event := range list.Items {
		count += max(1, int(event.Count))
	}
	return count, nil
}

type eventLister interface {
	List(context.Context, metav1.ListOptions) (*corev1.EventList, error)
}
