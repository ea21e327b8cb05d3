//go:build scenario

package scenarios

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"leadline/cmd/juju-leadline/model"
)

// apply applies a manifest, and deletes what it holds when the scenario ends.
func (c *cluster) apply(manifest string) {
	c.t.Helper()
	_, err := c.tryExec(manifest, "kubectl", "apply", "--filename=-")
	c.must(err)
	c.cleanup(func(context.Context) error {
		_, err := c.tryExec(manifest, "kubectl", "delete", "--filename=-", "--ignore-not-found", "--wait=false")
		return err
	})
}

const (
	policyPods = `apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Namespace, metadata: {name: shop}}
- {apiVersion: v1, kind: Namespace, metadata: {name: guests, labels: {kind: guests}}}
- {apiVersion: v1, kind: Service, metadata: {name: till, namespace: shop}, spec: {selector: {app: till}, ports: [{port: 80, targetPort: 8080}]}}
`
	tillPolicy = `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: till, namespace: shop}, spec: %s}`
)

func TestCoreEnforcesNetworkPolicy(t *testing.T) {
	c := core(t)
	c.apply(policyPods)
	till := c.servePodIn("shop", "till", c.nodeOn(1))
	clerk, guest := c.servePodIn("shop", "clerk", c.nodeOn(1)), c.servePodIn("guests", "guest", c.nodeOn(0))
	service := c.kubectl("--namespace=shop", "get", "service/till", "--output=jsonpath={.spec.clusterIP}")
	flows := map[string][3]string{
		"clerk>till": {"shop", "clerk", till + ":8080"}, "clerk>service": {"shop", "clerk", service},
		"guest>till": {"guests", "guest", till + ":8080"}, "guest>service": {"guests", "guest", service},
		"till>guest": {"shop", "till", guest + ":8080"}, "till>clerk": {"shop", "till", clerk + ":8080"},
	}
	wantOpen := func(open string) {
		t.Helper()
		c.eventually("only "+open, unhurried, func() (err error) {
			for name, flow := range flows {
				_, closed := c.tryKubectl("--namespace", flow[0], "exec", flow[1], "--", "/smoke", "get", "http://"+flow[2])
				if closed != nil && !strings.Contains(closed.Error(), `Get "http`) || (closed == nil) != strings.Contains(open, name) {
					err = errors.Join(err, fmt.Errorf("%s: %w", name, errors.Join(closed, errors.New("unexpected"))))
				}
			}
			return err
		})
	}
	const (
		all    = "clerk>till clerk>service guest>till guest>service till>guest till>clerk"
		only   = "podSelector: {matchLabels: {app: till}}"
		denied = "{podSelector: {}, policyTypes: [Ingress, Egress]}"
	)
	for _, policy := range []struct{ spec, open string }{
		{"{" + only + ", ingress: [{from: [{podSelector: {matchLabels: {app: clerk}}}]}]}", "clerk>till clerk>service till>guest till>clerk"},
		{"{" + only + ", ingress: [{from: [{namespaceSelector: {matchLabels: {kind: guests}}}], ports: [{port: 8080}]}]}", "guest>till guest>service till>guest till>clerk"},
		{"{" + only + ", policyTypes: [Ingress, Egress], ingress: [{ports: [{port: 9090}]}], egress: [{to: [{ipBlock: {cidr: 0.0.0.0/0, except: [" + clerk + "/32]}}]}]}", "till>guest"},
		{denied, ""},
	} {
		c.apply(fmt.Sprintf(tillPolicy, policy.spec))
		wantOpen(policy.open)
	}
	c.run(worker0, "check-network")
	c.waitActive()

	c.configure("kubernetes-master", "enable-network-policy=false")
	c.waitStatus(worker0, model.Active, unhurried, "NetworkPolicy is not enforced")
	wantOpen(all)
	if left := c.on(1, "iptables-save | grep KUBE-ROUTER; ipset list -name 2>/dev/null; true"); left != "" {
		t.Errorf("with enforcement off the worker keeps:\n%s", left)
	}
}

func TestCoreNamesANodeThatCannotEnforcePolicy(t *testing.T) {
	c := labCore(t)
	c.fault("kernel-physdev")
	c.servePod("exposed", "machine-1")
	c.apply("{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: closed}, spec: {podSelector: {}}}")
	c.waitBlamed(unitIs(worker0, model.Blocked, "NetworkPolicy is not enforced", "physdev"), active(master))
	c.heal()
	c.waitActive()
}

func TestCoreServesMetrics(t *testing.T) {
	c := core(t)
	c.apply(fmt.Sprintf(webManifest, c.smokeImage()) + `---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  minReplicas: 2
  maxReplicas: 3
  metrics: [{type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: 1Ki}}}]
`)
	c.eventually("kubectl top", unhurried, func() error {
		table, err := c.tryKubectl("top", "nodes")
		if strings.Contains(table, "unknown") {
			return errors.New(table)
		}
		return contains(table, err, c.nodeOn(0), c.nodeOn(1))
	})
	c.kubectl("wait", "--for=jsonpath={.spec.replicas}=3", "--timeout=3m", "deployment/web")
	if spec := c.kubectl("--namespace=kube-system", "get", "deployment/metrics-server", "apiservice/v1beta1.metrics.k8s.io", "--output=yaml"); strings.Contains(spec, "insecure") {
		t.Errorf("a certificate goes unverified:\n%s", spec)
	}
}

// TestCoreRegistersWithJuju writes to the client's store, and so keeps to the lab's.
func TestCoreRegistersWithJuju(t *testing.T) {
	c := labCore(t)
	c.kubectl("get", "storageclass/local-path")
	added, err := c.tryExec("", "sh", "-c", "juju add-k8s leadline --client 2>&1")
	c.must(err)
	c.cleanup(func(context.Context) error {
		_, err := c.tryExec("", "juju", "remove-k8s", "leadline", "--client")
		return err
	})
	c.wantIn(added, "added as cloud")
	c.t.Log(added, c.juju("show-cloud", "leadline", "--client"))
}

// keeperManifest is a StatefulSet on a node, with a volume at /data.
const keeperManifest = `apiVersion: apps/v1
kind: StatefulSet
metadata: {name: keeper}
spec:
  selector: {matchLabels: {app: keeper}}
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
  template:
    metadata: {labels: {app: keeper}}
    spec:
      nodeSelector: {kubernetes.io/hostname: %s}
      containers: [{name: keeper, image: %q, args: [serve], volumeMounts: [{name: data, mountPath: /data}]}]
  volumeClaimTemplates:
  - metadata: {name: data}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
`

// keepWord has a StatefulSet on a node write a word to its volume.
func (c *cluster) keepWord(node, word string) {
	c.t.Helper()
	c.apply(fmt.Sprintf(keeperManifest, node, c.smokeImage()))
	c.kubectl("rollout", "status", "statefulset/keeper", "--timeout=2m")
	c.kubectl("exec", "keeper-0", "--", "/smoke", "write", "/data/word", word)
}
