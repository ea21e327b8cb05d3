//go:build scenario

package scenarios

import (
	"encoding/json"
	"fmt"
	"testing"

	"leadline/cmd/juju-leadline/model"
	"leadline/tests/lab"
)

func (c *cluster) waitResolved(pod, name, address string) {
	c.t.Helper()
	c.eventually(name+" in a pod", unhurried, func() error {
		answer, err := c.tryKubectl("exec", pod, "--", "/smoke", "resolve", name)
		return contains(answer, err, address)
	})
}

func (c *cluster) corefile() string {
	c.t.Helper()
	return c.kubectl("--namespace=kube-system", "get", "configmap/coredns", "--output=jsonpath={.data.Corefile}")
}

func TestLongDoorShapesDNS(t *testing.T) {
	c := door(t)
	c.servePod("asker", c.nodeOn(1))
	c.serveNames(lab.OtherResolver, "wiki.corp.example")
	c.configure("kubernetes-master", "dns-forward-zones=Corp.Example.: ["+lab.OtherResolver+"]\r\n", "dns-hosts=# ours\n10.77.0.9 git.lab.example git2.lab.example\n")
	c.waitResolved("asker", "wiki.corp.example", lab.SwitchAddress)
	c.waitResolved("asker", "git2.lab.example", "10.77.0.9")

	c.juju("config", "kubernetes-master", "dns-hosts=git.lab.example=10.77.0.900")
	c.waitStatus(master, model.Blocked, unhurried, `option dns-hosts: "10.77.0.900" is not an IP address`)
	c.waitResolved("asker", "git.lab.example", "10.77.0.9")

	c.juju("config", "kubernetes-master", "dns-hosts=", "dns-forward-zones=corp.example=10.77.0.77,"+lab.OtherResolver)
	c.waitStatus(master, model.Active, unhurried, "name server 10.77.0.77:53 for corp.example does not answer")
	c.juju("config", "kubernetes-master", "dns-forward-zones=corp.example=10.77.0.77")
	c.waitStatus(master, model.Blocked, unhurried, "name server 10.77.0.77:53 for corp.example does not answer: mend it, or option dns-forward-zones")

	c.configure("kubernetes-master", "dns-forward-zones=", "dns-upstream-nameservers=nameserver "+lab.OtherResolver)
	c.eventually("the upstream server", unhurried, func() error { return contains(c.corefile(), nil, "forward . "+lab.OtherResolver) })
	c.kubectl("--namespace=kube-system", "rollout", "status", "deployment/coredns")
	c.waitResolved("asker", "wiki.corp.example", lab.SwitchAddress)
	c.waitCalm("name server")
}

func TestLongDoorDropsNoEditInSilence(t *testing.T) {
	c := door(t)
	const zone = "\nedited.example:53 {\n    forward . 10.77.0.2\n}\n"
	edited, err := json.Marshal(c.corefile() + zone)
	c.must(err)
	c.kubectl("--namespace=kube-system", "patch", "configmap/coredns", fmt.Sprintf(`--patch={"data":{"Corefile":%s}}`, edited))

	// This has the whole set applied again, with the same Corefile.
	c.kubectl("--namespace=kube-system", "delete", "poddisruptionbudget/coredns")
	c.kubectl("--namespace=kube-system", "wait", "--for=create", "--timeout=1m", "poddisruptionbudget/coredns")
	c.wantIn(c.corefile(), "edited.example")

	c.configure("kubernetes-master", "dns-hosts=git.lab.example=10.77.0.9")
	c.waitStatus(master, model.Active, unhurried, "replaced an edit of ConfigMap coredns: see ConfigMap kube-system/leadline-edits")
	c.wantIn(c.kubectl("--namespace=kube-system", "get", "configmap/leadline-edits", "--output=yaml"), "edited.example")
	c.kubectl("--namespace=kube-system", "delete", "configmap/leadline-edits")
	c.waitCalm("replaced")

	ours := c.corefile()
	c.attachAddons(fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: coredns, namespace: kube-system}, data: {Corefile: %s}}\n", edited) + configMapManifest("beside"))
	c.waitStatus(master, model.Blocked, unhurried, "ConfigMap kube-system/coredns is in both addons and the built-in coredns")
	c.kubectl("get", "configmap/beside")
	c.attachAddons("")
	c.waitGone("configmap/beside")
	c.waitCalm("both")
	if now := c.corefile(); now != ours {
		t.Errorf("the add-ons have changed the Corefile to:\n%s", now)
	}
}
