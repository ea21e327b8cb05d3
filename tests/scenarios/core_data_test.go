//go:build scenario

package scenarios

import (
	"context"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"leadline/cmd/juju-leadline/model"
)

// dataAddons has a namespace for others to use, one that holds nothing but an add-on, and a claim.
const dataAddons = `apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Namespace, metadata: {name: bazaar}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: made, namespace: bazaar}}
- {apiVersion: v1, kind: Namespace, metadata: {name: vacant}}
- {apiVersion: v1, kind: Service, metadata: {name: made, namespace: vacant}, spec: {selector: {app: made}, ports: [{port: 80}]}}
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: made}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
---
`

func TestCorePrunesNoData(t *testing.T) {
	c := core(t)
	c.cleanup(func(context.Context) error {
		_, err := c.tryKubectl("delete", "--ignore-not-found", "--wait=false", "ns/bazaar", "pvc/made", "statefulset/keeper")
		return err
	})
	attach := func(manifest string) {
		c.juju("attach-resource", "kubernetes-master", "addons="+c.tempFile("addons.yaml", manifest))
	}
	attach(dataAddons + fmt.Sprintf(keeperManifest, "nowhere", c.smokeImage()))
	c.kubectl("wait", "--for=create", "--timeout=1m", "pod/keeper-0")
	c.kubectl("wait", "--for=jsonpath={.metadata.ownerReferences[0].kind}=StatefulSet", "pvc/data-keeper-0")
	c.kubectl("--namespace=bazaar", "create", "secret", "generic", "mine", "--from-literal=word=fathom")

	// A power cut can leave the unit's copy of the resource empty.
	c.on(0, "truncate --no-create --size=0 /var/lib/juju/agents/unit-kubernetes-master-0/resources/addons/addons.yaml")
	c.updateStatus(master)
	c.kubectl("--namespace=bazaar", "get", "configmap/made")

	attach("")
	c.waitStatus(master, model.Active, unhurried, "kept 3 add-ons that hold data: kubectl")
	c.wantIn(c.run(master, "explain")["flags"], "Namespace bazaar holds Secret bazaar/mine: kubectl delete ns bazaar",
		"kubectl -n default delete pvc made", "StatefulSet default/keeper owns PersistentVolumeClaim default/data-keeper-0")
	c.wantIn(c.kubectl("--namespace=bazaar", "get", "secret/mine", "--output=go-template={{.data.word | base64decode}}"), "fathom")
	const leaving = "--output=jsonpath={..metadata.deletionTimestamp}"
	if when := c.kubectl("get", "ns/bazaar", "pvc/made", "pvc/data-keeper-0", leaving); when != "" {
		t.Errorf("data is being deleted, since %s", when)
	}
	if made := c.kubectl("--namespace=bazaar", "get", "--ignore-not-found", "configmap/made"); made != "" {
		t.Errorf("an add-on with no data stays:\n%s", made)
	}
	if phase := c.kubectl("get", "--ignore-not-found", "ns/vacant", "--output=jsonpath={.status.phase}"); phase == "Active" {
		t.Error("a namespace that held only add-ons stays")
	}

	c.kubectl("delete", "--wait=false", "ns/bazaar", "statefulset/keeper")
	c.updateStatus(master)
	c.waitStatus(master, model.Active, unhurried, "kept an add-on that holds data: kubectl -n default delete pvc made")
	c.kubectl("delete", "pvc/made")
	c.kubectl("wait", "--for=delete", "--timeout=1m", "pvc/data-keeper-0")
	c.updateStatus(master)
}

func TestCorePauseLosesNoPod(t *testing.T) {
	c := core(t)
	node := c.nodeOn(1)
	c.keepWord(node, "fathom")
	c.servePod("bare", node)
	c.wantIn(c.runFails(worker0, "pause"), "no controller would bring back default/bare", "force=true")
	c.waitNode(node, "is not cordoned", func(node *corev1.Node) bool { return !node.Spec.Unschedulable })
	c.wantIn(c.kubectl("get", "pod/bare"), "Running")

	c.cleanup(func(context.Context) error {
		_, err := c.tryRun(worker0, "resume")
		return err
	})
	c.wantIn(c.run(worker0, "pause", "force=true")["pinned"], "default/keeper-0")
	c.waitStatus(worker0, model.Maintenance, unhurried, "a local volume keeps default/keeper-0 from running elsewhere")

	c.servePod("late", node)
	c.updateStatus(worker0)
	c.waitStatus(worker0, model.Blocked, unhurried, "no controller would bring back default/late")
	c.wantIn(c.kubectl("get", "pod/late"), "Running")

	c.run(worker0, "resume")
	c.waitWord("fathom")
}

// waitWord waits until the pod of keepWord reads its word.
func (c *cluster) waitWord(word string) {
	c.t.Helper()
	c.eventually("the volume's data", settleLimit, func() error {
		read, err := c.tryKubectl("exec", "keeper-0", "--", "/smoke", "read", "/data/word")
		return contains(read, err, word)
	})
}
