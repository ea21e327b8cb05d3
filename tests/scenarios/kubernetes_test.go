//go:build scenario

package scenarios

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"leadline/cmd/juju-leadline/model"
	"leadline/lib/kube"
	"leadline/tests/lab"
)

const (
	master  = "kubernetes-master/0"
	worker0 = "kubernetes-worker/0"

	// unhurried is well short of update-status, so what passes in this time has not waited for it.
	// The benchmarks measure how long it takes.
	unhurried = 2 * time.Minute
)

func workerUnit(n int) string { return fmt.Sprintf("kubernetes-worker/%d", n) }

// allOf is met when each of the conditions is.
func allOf(conditions ...condition) condition {
	return func(status model.Status) error {
		var errs []error
		for _, c := range conditions {
			errs = append(errs, c(status))
		}
		return errors.Join(errs...)
	}
}

// unitGone is met when the model has no such unit.
func unitGone(name string) condition {
	return func(status model.Status) error {
		if unit, ok := status.Unit(name); ok {
			return errors.New(unit.String())
		}
		return nil
	}
}

// deployCharm deploys one of the charms with its payload.
func (c *cluster) deployCharm(role, application string, args ...string) {
	c.t.Helper()
	c.deployCharmOf("", role, application, args...)
}

// deployCharmOf takes the payload of a release that the Makefile packs beside the usual one.
func (c *cluster) deployCharmOf(release, role, application string, args ...string) {
	c.t.Helper()
	c.juju(append([]string{
		"deploy", "./build/charms/leadline-" + role + ".charm", application, "--base", "ubuntu@22.04", "--resource", payloadOf(release, role),
	}, args...)...)
}

func payloadOf(release, role string) string {
	return "payload=" + path.Join("build/payloads", release, role+".tar.zst")
}

// relateMasters waits until an earlier relation to the application has ended, and makes a new one.
func (c *cluster) relateMasters(to string) {
	c.t.Helper()
	c.eventually("the relation to "+to, unhurried, func() error {
		_, err := c.tryExec("", "juju", "integrate", "kubernetes-master", to)
		return err
	})
}

// nodeOn returns the name of a machine's Node.
func (c *cluster) nodeOn(machine lab.ID) string {
	c.t.Helper()
	return strings.ToLower(c.on(machine, "hostname"))
}

// nodeAddress returns the address of a machine's Node.
func (c *cluster) nodeAddress(machine lab.ID) string {
	c.t.Helper()
	return c.kubectl("get", "node", c.nodeOn(machine), `--output=jsonpath={.status.addresses[?(@.type=="InternalIP")].address}`)
}

func (c *cluster) tryNode(name string) (*corev1.Node, error) {
	return c.clientset().CoreV1().Nodes().Get(c.t.Context(), name, metav1.GetOptions{})
}

// waitNode waits until a Node passes a check.
func (c *cluster) waitNode(name, what string, check func(*corev1.Node) bool) {
	c.t.Helper()
	c.eventually(name+" "+what, unhurried, func() error {
		node, err := c.tryNode(name)
		if err == nil && !check(node) {
			err = fmt.Errorf("labels %v, spec %+v, conditions %+v", node.Labels, node.Spec, node.Status.Conditions)
		}
		return err
	})
}

// wantReadyNodes requires exactly these Nodes, all Ready.
func (c *cluster) wantReadyNodes(names ...string) {
	c.t.Helper()
	c.eventually(fmt.Sprint("ready nodes ", names), unhurried, func() error {
		nodes, err := c.clientset().CoreV1().Nodes().List(c.t.Context(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		var ready []string
		for i := range nodes.Items {
			if kube.Ready(&nodes.Items[i]) {
				ready = append(ready, nodes.Items[i].Name)
			}
		}
		if len(nodes.Items) != len(names) || !slices.Equal(ready, slices.Sorted(slices.Values(names))) {
			return fmt.Errorf("of %d nodes, %v are ready", len(nodes.Items), ready)
		}
		return nil
	})
}

// pids returns the ids of a machine's processes of this name, and "" if there are none.
func (c *cluster) pids(machine lab.ID, program string) string {
	c.t.Helper()
	return c.on(machine, fmt.Sprintf("pgrep -x %.15s || true", program))
}

// podProcesses returns the ids of those that run the smoke image on a machine, without the probe pod that comes and goes.
func (c *cluster) podProcesses(machine lab.ID) string {
	c.t.Helper()
	return c.on(machine, `for pid in $(pgrep -x smoke); do grep -sz ^HOSTNAME= /proc/$pid/environ | grep -qzv =starter- && echo $pid; done; true`)
}

// commandLine returns the arguments of a program on a machine, one a line.
func (c *cluster) commandLine(machine lab.ID, program string) (string, error) {
	return c.tryOn(machine, fmt.Sprintf(`tr '\0' '\n' </proc/$(pgrep -x %.15s)/cmdline`, program))
}

// smokeImage is the payload's image that serves its host name on port 8080, and can fetch a URL.
func (c *cluster) smokeImage() string {
	c.t.Helper()
	return c.on(0, "ctr images list --quiet | grep /smoke:")
}

// servePod starts a pod on a node, until the scenario ends, and returns its address.
func (c *cluster) servePod(name, node string) string {
	c.t.Helper()
	return c.servePodIn("default", name, node)
}

func (c *cluster) servePodIn(namespace, name, node string) string {
	c.t.Helper()
	in := "--namespace=" + namespace
	c.kubectl(in, "wait", "--for=create", "serviceaccount/default")
	c.kubectl(in, "run", name, "--image", c.smokeImage(), "--labels=app="+name, "--overrides", fmt.Sprintf(`{"spec":{"nodeName":%q}}`, node), "--", "serve")
	c.t.Cleanup(func() { _, _ = c.tryKubectl(in, "delete", "pod", name, "--now", "--wait=false") })
	c.kubectl(in, "wait", "--for=condition=Ready", "--timeout=2m", "pod/"+name)
	return c.kubectl(in, "get", "pod", name, "--output=jsonpath={.status.podIP}")
}

func (c *cluster) smokeTest() {
	c.t.Helper()
	if results := c.run("kubernetes-master/leader", "smoke-test"); results["result"] != "passed" {
		c.t.Fatalf("smoke-test returned %v", results)
	}
}

// wantIn requires each part to be in the text.
func (c *cluster) wantIn(text string, parts ...string) {
	c.t.Helper()
	if err := contains(text, nil, parts...); err != nil {
		c.t.Error(err)
	}
}

// contains returns err, or an error if the text lacks one of the parts.
func contains(text string, err error, parts ...string) error {
	for _, part := range parts {
		if err == nil && !strings.Contains(text, part) {
			err = fmt.Errorf("want %q in:\n%s", part, text)
		}
	}
	return err
}
