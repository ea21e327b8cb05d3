//go:build scenario

package scenarios

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"leadline/cmd/juju-leadline/model"
	"leadline/tests/oracle"
)

const (
	deadWebhook = `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: gone-chart}
webhooks:
- name: gone-chart.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Fail
  clientConfig: {service: {namespace: gone, name: webhook}}
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]`

	deadAPIService = `apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.gone.example.com}
spec: {group: gone.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 100,
  insecureSkipTLSVerify: true, service: {namespace: gone, name: api}}`

	dnsOnlyPolicy = `apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: dns-only, namespace: %s}
spec:
  podSelector: {}
  policyTypes: [Egress]
  egress:
  - to: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}}]
    ports: [{protocol: UDP, port: %[2]d}, {protocol: TCP, port: %[2]d}]`
)

// create submits a manifest, and returns what deletes it. The end of the scenario does so too.
func (c *cluster) create(manifest string) (remove func()) {
	c.t.Helper()
	tryRemove := func(context.Context) error {
		_, err := c.tryExec(manifest, "kubectl", "delete", "--ignore-not-found", "--filename=-")
		return err
	}
	c.cleanup(tryRemove)
	_, err := c.tryExec(manifest, "kubectl", "create", "--filename=-")
	c.must(err)
	return func() { c.must(tryRemove(c.t.Context())) }
}

func TestLongClusterFaults(t *testing.T) {
	u := withUser(orReused(t, labCore))
	on := u.nodeOf(worker0)
	for _, fault := range []struct {
		name string
		// cause returns what undoes the fault.
		cause   func(user, kubeNode) func()
		breaks  oracle.Step
		outcome condition
	}{
		{"corefile-edit", editCorefile, oracle.ClusterName, unitIs(master, model.Blocked, "ConfigMap", "coredns")},
		{"cluster-dns", misdirectDNS, oracle.NewPodNames, someUnitSays("clusterDNS")},
		{"dead-konnectivity", deadKonnectivity, oracle.Volume, unitIs(worker0, model.Blocked, "kubectl logs and exec fail", "konnectivity")},
		{"cordon", cordon, oracle.NewPod, unitIs(worker0, model.Active, "cordoned")},
		{"dead-webhook", creating(deadWebhook), oracle.NewPod, unitIs(master, model.Blocked, "gone-chart")},
		{"dead-apiservice", creating(deadAPIService), oracle.DeleteNamespace, unitIs(master, model.Blocked, "v1.gone.example.com")},
	} {
		t.Run(fault.name, func(t *testing.T) {
			u := u.in(t)
			undo := fault.cause(u, on)
			// Deferred, so that a wrong status hides neither what users lose nor how the cluster recovers.
			defer func() {
				undo()
				u.waitFor("all active after the fix", unhurried, allOf(active(), unitLacks(worker0, "cordoned")))
				u.works(on, unhurried, oracle.All()...)
			}()
			defer u.fails(on, fault.breaks)
			u.waitFor("the fault named", promised, fault.outcome)
			u.logStatus()
		})
	}
	t.Run("range-deleted", func(t *testing.T) {
		u := u.in(t)
		u.kubectl("delete", "servicecidr", "kubernetes", "--wait=false")
		u.eventually("the repair", promised, func() error {
			events, err := u.tryKubectl("get", "events", "--field-selector=reason=Repaired")
			return contains(events, err, "ServiceCIDR kubernetes")
		})
		u.works(on, promised, oracle.All()...)
		u.waitFor("all active with no operator", promised, active())
	})
	for _, port := range []int{53, 1053} {
		t.Run(fmt.Sprint("policy-port-", port), func(t *testing.T) {
			u := u.in(t)
			remove := u.create(fmt.Sprintf(dnsOnlyPolicy, oracle.Namespace, port))
			defer func() {
				remove()
				u.works(on, unhurried, oracle.Standing()...)
			}()
			u.fails(on, oracle.WayOut) // the policy is in force
			u.works(on, promised, oracle.ClusterName, oracle.OutsideName)
			u.must(active()(u.status()))
		})
	}
}

func someUnitSays(text string) condition {
	return func(status model.Status) error {
		others := []error{fmt.Errorf("no unit says %q", text)}
		for _, unit := range status.Units() {
			if strings.Contains(unit.Message, text) {
				return nil
			}
			others = append(others, errors.New(unit.String()))
		}
		return errors.Join(others...)
	}
}

func unitLacks(name, text string) condition {
	return func(status model.Status) error {
		if unit, _ := status.Unit(name); strings.Contains(unit.Message, text) {
			return errors.New(unit.String())
		}
		return nil
	}
}

func creating(manifest string) func(user, kubeNode) func() {
	return func(u user, _ kubeNode) func() { return u.create(manifest) }
}

func cordon(u user, on kubeNode) func() {
	u.kubectl("cordon", on.name)
	return func() { u.kubectl("uncordon", on.name) }
}

func misdirectDNS(u user, on kubeNode) func() {
	const nowhere = "10.77.0.250"
	before := u.juju("config", "kubernetes-worker", "kubelet-extra-config")
	u.juju("config", "kubernetes-worker", "kubelet-extra-config={clusterDNS: ["+nowhere+"]}")
	u.eventually("the setting in force", unhurried, func() error {
		config, err := u.tryKubectl("get", "--raw", "/api/v1/nodes/"+on.name+"/proxy/configz")
		return contains(config, err, nowhere)
	})
	return func() { u.juju("config", "kubernetes-worker", "kubelet-extra-config="+before) }
}

// deadKonnectivity has the API server go to kubelets through a proxy that does not run. Their ports stay open.
func deadKonnectivity(u user, on kubeNode) func() {
	const file, selector = "/etc/egress.yaml", `apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections: [{name: cluster, connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: /run/konnectivity}}}}]`
	u.on(u.nodeOf(master).machine, "echo '"+selector+"' >"+file)
	u.juju("config", "kubernetes-master", "api-extra-args=egress-selector-config-file="+file)
	u.eventually("the setting in force", unhurried, func() error {
		_, err := u.tryKubectl("get", "--raw", "/api/v1/nodes/"+on.name+"/proxy/healthz")
		return contains(fmt.Sprint(err), nil, "konnectivity")
	})
	return func() { u.juju("config", "kubernetes-master", "--reset", "api-extra-args") }
}

// editCorefile replaces the pods too, which would otherwise take up to two minutes to read the file.
func editCorefile(u user, on kubeNode) func() {
	set := func(corefile string) {
		patch, err := json.Marshal(map[string]map[string]string{"data": {"Corefile": corefile}})
		u.must(err)
		u.kubectl("--namespace=kube-system", "patch", "configmap", "coredns", "--patch", string(patch))
		u.kubectl("--namespace=kube-system", "delete", "pods", "--selector=k8s-app=kube-dns")
	}
	const plugin, hosts = "    kubernetes ", "    hosts {\n        10.77.0.1 registry.example\n    }\n"
	before := u.kubectl("--namespace=kube-system", "get", "configmap", "coredns", "--output=jsonpath={.data.Corefile}") + "\n"
	u.must(contains(before, nil, plugin))
	set(strings.ReplaceAll(before, plugin, hosts+plugin))
	u.fails(on, oracle.ClusterName)
	return func() { set(before) }
}
