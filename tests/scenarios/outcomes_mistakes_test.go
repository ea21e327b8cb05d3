//go:build scenario

package scenarios

import (
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

const (
	mistakes = `{apiVersion: v1, kind: Namespace, metadata: {name: mistakes}}
---
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: deny, namespace: mistakes}, spec: {podSelector: {}, policyTypes: [Ingress, Egress]}}
---
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: deny, namespace: default}, spec: {podSelector: {}, policyTypes: [Ingress, Egress]}}
---
{apiVersion: v1, kind: ResourceQuota, metadata: {name: none, namespace: default}, spec: {hard: {pods: "0"}}}`

	// teamPolicy holds for the whole cluster, and so for the charms' own pods too.
	teamPolicy = `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: team}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}
  validations: [{expression: "has(object.metadata.labels) && 'team' in object.metadata.labels", message: name your team}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: team}
spec: {policyName: team, validationActions: [Deny]}`
)

func TestLongUsersMistakesBlockNothing(t *testing.T) {
	c := orReused(t, labCore)
	image := c.smokeImage()
	c.create(mistakes)
	c.kubectl("--namespace=mistakes", "create", "deployment", "crashing", "--image", image, "--", "/smoke", "no-such-command")
	c.kubectl("--namespace=mistakes", "create", "deployment", "no-program", "--image", image, "--", "/no-such-program")
	c.kubectl("--namespace=mistakes", "create", "deployment", "wrong-image", "--image", "leadline.local/no-such-image:1")
	c.create(fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: over-quota, namespace: default}, spec: {selector: {matchLabels: {app: over}},
  template: {metadata: {labels: {app: over}}, spec: {containers: [{name: app, image: %q, args: [serve]}]}}}}`, image))
	c.eventually("each mistake taking effect", unhurried, func() error {
		events, err := c.tryKubectl("get", "events", "--all-namespaces", "--field-selector=type=Warning")
		return contains(events, err, "failed container smoke in pod crashing", "no-such-program", "no-such-image", "exceeded quota")
	})
	c.holds(promised*3/2, active())

	c.create(teamPolicy)
	c.eventually("the policy in force", unhurried, func() error {
		_, err := c.tryKubectl("--namespace=mistakes", "run", "trial", "--image", image, "--dry-run=server")
		if err == nil {
			return errors.New("a pod with no team is admitted")
		}
		return contains(err.Error(), nil, "name your team")
	})
	c.holds(promised*3/2, active())
	c.waitNode(c.nodeOf(worker0).name, "has no taint", func(node *corev1.Node) bool { return len(node.Spec.Taints) == 0 })
}
