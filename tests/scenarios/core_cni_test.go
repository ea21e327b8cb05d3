//go:build scenario

package scenarios

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"leadline/cmd/juju-leadline/model"
)

// TestLongFollowsAnotherCNIConfiguration does what Multus does: it puts a file that sorts first beside the charm's.
func TestLongFollowsAnotherCNIConfiguration(t *testing.T) {
	const own, foreign = "/etc/cni/net.d/10-leadline.conflist", "/etc/cni/net.d/00-meta.conflist"
	c := core(t)
	c.cleanup(func(context.Context) error {
		_, err := c.tryOn(1, "rm -f "+foreign+" /opt/cni/bin/meta")
		return err
	})
	c.on(1, "cd /opt/cni/bin && ls bandwidth dhcp firewall host-device ipvlan macvlan ptp sbr static tuning vlan vrf")

	c.on(1, `sed 's/"portmap"/"meta"/' `+own+" >"+foreign)
	c.waitStatus(worker0, model.Blocked, unhurried, "the CNI cannot attach a pod", "meta")
	c.on(1, "cp /opt/cni/bin/portmap /opt/cni/bin/meta")
	c.waitActive()
	c.smokeTest()
	c.on(1, "ls "+foreign+" /opt/cni/bin/meta")
}

// TestCoreKeepsAChainedPlugin adds one to the built-in network's own file, as a service mesh's installer does.
func TestCoreKeepsAChainedPlugin(t *testing.T) {
	const own = "/etc/cni/net.d/10-leadline.conflist"
	c := core(t)
	c.cleanup(func(context.Context) error {
		_, err := c.tryOn(1, "rm -f /opt/cni/bin/mesh")
		return err
	})
	const chained = `{"type":"mesh","sysctl":{"net.core.somaxconn":"321"}},`
	c.on(1, `cp /opt/cni/bin/tuning /opt/cni/bin/mesh; tr -d ' \n' <`+own+` | sed 's/{"type":"portmap"/`+chained+`&/; s/1450/1300/' >/run/edited; cp /run/edited `+own)
	c.eventually("our part put right, and theirs kept", unhurried, func() error {
		text, err := c.tryOn(1, "cat "+own)
		return contains(text, err, `"mtu": 1450`, `"type": "mesh"`)
	})
	c.servePod("meshed", c.nodeOn(1))
	c.wantIn(c.kubectl("exec", "meshed", "--", "/smoke", "read", "/proc/sys/net/core/somaxconn"), "321")
	c.waitActive()

	c.on(1, "rm /opt/cni/bin/mesh")
	c.eventually("a plugin that has no program dropped", unhurried, func() error {
		_, err := c.tryOn(1, "! grep mesh "+own)
		return err
	})
	c.waitActive()
}

// sealedNamespace lets nothing out, but from pods that are trusted.
const sealedNamespace = `apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Namespace, metadata: {name: sealed}}
- {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: all, namespace: sealed}, spec: {podSelector: {}, policyTypes: [Egress]}}
- apiVersion: networking.k8s.io/v1
  kind: NetworkPolicy
  metadata: {name: trusted, namespace: sealed}
  spec: {podSelector: {matchLabels: {kind: trusted}}, policyTypes: [Egress], egress: [{}]}
`

// eagerPod returns one there that calls an address in its first moment, and ends well only if that answers.
func (c *cluster) eagerPod(name, kind, restart, target string) string {
	c.kubectl("--namespace=sealed", "wait", "--for=create", "serviceaccount/default")
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: sealed, labels: {kind: %s}},
  spec: {nodeName: %s, restartPolicy: %s, containers: [{name: c, image: %q, args: [get, "http://%s:8080"]}]}}
---
`, name, kind, c.nodeOn(1), restart, c.smokeImage(), target)
}

// lastTry returns how such a pod last ended, which is zero if it has yet to.
func (c *cluster) lastTry(name string) (ended corev1.ContainerStateTerminated) {
	c.t.Helper()
	pod, err := c.clientset().CoreV1().Pods("sealed").Get(c.t.Context(), name, metav1.GetOptions{})
	c.must(err)
	for _, status := range pod.Status.ContainerStatuses {
		ended = *cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated, &ended)
	}
	if passed := ended.Reason == "Completed"; ended.Reason != "" && passed != (pod.Labels["kind"] == "trusted") {
		c.t.Fatalf("pod %s has ended as %s", name, ended.Reason)
	}
	return ended
}

func TestCoreProtectsAPodFromItsFirstMoment(t *testing.T) {
	c := core(t)
	target := c.servePod("target", c.nodeOn(0))
	c.apply(sealedNamespace)
	var manifest string
	var names []string
	for i := range 8 {
		kind := []string{"sealed", "trusted"}[i%2]
		names = append(names, fmt.Sprint(kind, "-", i))
		manifest += c.eagerPod(names[i], kind, "Never", target)
	}
	c.apply(manifest)
	c.eventually("each pod's one try", unhurried, func() error {
		if at := slices.IndexFunc(names, func(name string) bool { return c.lastTry(name).Reason == "" }); at >= 0 {
			return fmt.Errorf("%s has yet to end", names[at])
		}
		return nil
	})
}
