//go:build scenario

package scenarios

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"leadline/cmd/juju-leadline/model"
)

// backwardsManifest has a resource before its CRD, and both before their namespace.
func backwardsManifest(name string) string {
	return strings.ReplaceAll(`apiVersion: NAME.example.com/v1
kind: Widget
metadata: {name: first, namespace: NAME}
spec: {size: 3}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.NAME.example.com}
spec:
  group: NAME.example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
---
apiVersion: v1
kind: Namespace
metadata: {name: NAME}
`, "NAME", name)
}

func configMapManifest(name string) string {
	return "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + "}}\n"
}

func TestCoreUsersAndNamespaces(t *testing.T) {
	c := core(t)
	c.run(master, "namespace-create", "name=team")
	c.wantIn(c.run(master, "namespace-list")["namespaces"], "team")

	file, _ := c.fetchKubeconfig("--user=al@example.com", "--role=cluster-admin", "--namespace=team")
	c.wantIn(c.run(master, "user-list")["users"], "al@example.com")
	user := c.clientWith(file, 0)
	listPods := func(namespace string) error {
		_, err := user.CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{})
		return err
	}
	c.eventually("the user's access", 10*time.Second, func() error { return listPods("team") })
	if err := listPods("kube-system"); !apierrors.IsForbidden(err) {
		t.Errorf("outside its namespace the user got %v", err)
	}

	c.run(master, "user-delete", "name=al@example.com")
	c.wantIn(c.runFails(master, "namespace-delete", "name=kube-system"), "the cluster itself uses it")
	c.run(master, "namespace-delete", "name=team")
	if left := c.run(master, "namespace-list")["namespaces"]; strings.Contains(left, "team") {
		t.Errorf("the namespaces are still %s", left)
	}
	c.eventually("the end of the token", 20*time.Second, func() error {
		if err := listPods("team"); !apierrors.IsUnauthorized(err) {
			return errors.Join(errors.New("it still authenticates"), err)
		}
		return nil
	})
}

func TestCoreApplyManifest(t *testing.T) {
	c := core(t)
	c.cleanup(func(context.Context) error {
		_, err := c.tryKubectl("delete", "--ignore-not-found", "--wait=false", "crd/widgets.once.example.com", "namespace/once")
		return err
	})
	broken := backwardsManifest("once") + "---\nkind: [\n"
	c.wantIn(c.runFails(master, "apply-manifest", "json="+strconv.Quote(broken)), "json, document 4, line 20")
	if made := c.kubectl("get", "--ignore-not-found", "namespace/once"); made != "" {
		t.Errorf("a manifest with an error made %s", made)
	}

	c.run(master, "apply-manifest", "json="+strconv.Quote(backwardsManifest("once")))
	c.wantIn(c.kubectl("get", "--raw", "/apis/once.example.com/v1/namespaces/once/widgets/first"), `"size":3`)

	// Unquoted, as in Charmed Kubernetes' examples, the parameter arrives as an object.
	c.wantIn(c.runFails(master, "apply-manifest", `json={"apiVersion": "batch/v1beta1", "kind": "CronJob", "metadata": {"name": "a"}}`),
		"batch/v1beta1 is not served: use batch/v1")
}

func TestCoreAddonsResource(t *testing.T) {
	c := core(t)
	const programs = "pebble services --abs-time"
	started := c.on(0, programs)
	c.wantIn(started, "master-agent")
	configMaps := c.clientset().CoreV1().ConfigMaps(metav1.NamespaceDefault)
	holds := func(want string) error {
		var found []string
		for _, name := range []string{"dropped", "kept", "theirs"} {
			if _, err := configMaps.Get(t.Context(), name, metav1.GetOptions{}); err == nil {
				found = append(found, name)
			} else if !apierrors.IsNotFound(err) {
				return err
			}
		}
		if got := strings.Join(found, " "); got != want {
			return fmt.Errorf("the cluster holds %q, want %q", got, want)
		}
		return nil
	}
	c.kubectl("create", "configmap", "theirs")
	c.cleanup(func(ctx context.Context) error { return configMaps.Delete(ctx, "theirs", metav1.DeleteOptions{}) })

	c.attachAddons(backwardsManifest("kept") + configMapManifest("dropped") + configMapManifest("kept") + configMapManifest("theirs"))
	c.eventually("the add-ons", time.Minute, func() error {
		_, err := c.tryKubectl("get", "--raw", "/apis/kept.example.com/v1/namespaces/kept/widgets/first")
		return errors.Join(err, holds("dropped kept theirs"))
	})

	c.attachAddons(configMapManifest("kept") + "---\nkind: Pod\n")
	c.waitStatus(master, model.Blocked, time.Minute, "addons.yaml, document 2, line 4: no apiVersion")
	c.must(holds("dropped kept theirs"))

	withoutNamespace, _, _ := strings.Cut(backwardsManifest("kept"), "---\napiVersion: v1\nkind: Namespace")
	c.attachAddons(withoutNamespace + configMapManifest("dropped") + configMapManifest("kept") + configMapManifest("theirs"))
	c.waitStatus(master, model.Blocked, time.Minute, "deleting Namespace kept would delete Widget kept/first")

	// The test stands in for the operator that clears a finalizer.
	finalize := func(names string) {
		c.kubectl("patch", "--namespace=kept", "widgets.kept.example.com/first", "--type=merge", `--patch={"metadata":{"finalizers":[`+names+`]}}`)
	}
	finalize(`"example.com/tidy"`)
	c.attachAddons(configMapManifest("kept"))
	c.waitStatus(master, model.Waiting, time.Minute, "Widget kept/first is being deleted, and waits for the finalizer example.com/tidy")
	finalize("")
	c.eventually("pruning", time.Minute, func() error { return holds("kept theirs") })
	c.waitActive()

	// A hook that read the unit's copy would fetch it anew. Only a repair needs it.
	const copied = "/var/lib/juju/agents/unit-kubernetes-master-0/resources/addons.yaml"
	c.on(0, "truncate --no-create --size=0 "+copied)
	c.updateStatus(master)
	if size := c.on(0, "stat --format=%s "+copied); size != "0" {
		t.Errorf("a settled hook has fetched %s bytes of add-ons", size)
	}
	c.must(configMaps.Delete(t.Context(), "kept", metav1.DeleteOptions{}))
	c.eventually("the return of what was deleted", time.Minute, func() error {
		c.run(master, "explain")
		return holds("kept theirs")
	})

	c.attachAddons("")
	c.eventually("pruning of all", time.Minute, func() error { return holds("theirs") })
	c.waitActive()
	if now := c.on(0, programs); now != started {
		t.Errorf("attaching add-ons has restarted a program:\n%s\nIt was:\n%s", now, started)
	}
}
