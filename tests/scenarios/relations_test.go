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
	"leadline/tests/lab"
)

// TestLongSecretsFollowTheirRelations removes and makes again each relation that carries a secret, and then has a worker in another model.
func TestLongSecretsFollowTheirRelations(t *testing.T) {
	c := fresh(t, 2)
	cloud, err := c.lab.ServeCloud(t.Context(), 2)
	c.must(err)
	c.cleanup(func(ctx context.Context) error { return errors.Join(cloud.Close(), c.lab.SetFilter(ctx, nil)) })
	c.deploy("kubernetes-core")
	c.juju("deploy", "./build/charms/leadline-cloud-integrator.charm", "cloud-integrator", "--base", "ubuntu@22.04", "--to", "0")
	key := c.addSecret("gce-key", "file#file="+cloud.KeyFile)
	c.juju("grant-secret", "gce-key", "cloud-integrator")
	c.juju("config", "cloud-integrator", "provider=gce", "endpoint="+cloud.Endpoint, "credentials-secret="+key)
	c.relateMasters("cloud-integrator")
	c.waitActive()

	c.relateAgain("kubernetes-worker", worker0, "node-credentials", "sealed-keys-deposit")
	c.relateAgain("etcd", "etcd/0", "keys-deposit")
	c.relateAgain("cloud-integrator", master, "cloud-controller")
	c.juju("remove-application", "--no-prompt", "cloud-integrator")
	c.waitFor("the integrator gone", unhurried, applicationGone("cloud-integrator"))
	c.must(c.lab.SetFilter(t.Context(), nil))

	e := addEdge(c)
	for _, stage := range []func(edge){edgeCannotOffer, edgeJoins, edgeNamesAFault, edgeIsRelatedAgain, edgeOutlivesItsMasters, edgeLeaves} {
		stage(e)
	}
	e.withdraw()
}

// relateAgain requires that a unit loses some secrets with a relation of the masters, and gets them with the next.
func (c *cluster) relateAgain(application, reader string, labels ...string) {
	c.t.Helper()
	all := func(readable bool) func() error {
		return func() (err error) {
			for _, label := range labels {
				err = errors.Join(err, c.checkReads(reader, label, readable))
			}
			return err
		}
	}
	c.eventually(reader+" reading its secrets", unhurried, all(true))
	c.juju("remove-relation", "kubernetes-master", application)
	c.eventually("the grants gone", unhurried, all(false))
	c.relateMasters(application)
	c.eventually("the grants back", unhurried, all(true))
	c.waitActive()
}

// checkReads requires that a unit can read the secret with a label, or that Juju refuses it.
func (c *cluster) checkReads(reader, label string, readable bool) error {
	var secrets map[string]struct{ Label string }
	c.must(json.Unmarshal([]byte(c.exec("juju", "secrets", "--format=json")), &secrets))
	for id, secret := range secrets {
		if secret.Label != label {
			continue
		}
		said, err := c.tryExec("", "juju", "exec", "--unit", reader, "--", "secret-get --peek "+id+" 2>&1 >/dev/null && echo granted || true")
		if readable {
			return contains(said, err, "granted")
		}
		return contains(said, err, "permission denied")
	}
	return fmt.Errorf("there is no secret %s", label)
}

// edge is a second model with one worker.
type edge struct {
	// masters is the lab's current model, and workers the second. Commands go to the first unless they name the other.
	masters, workers *cluster
	hub, name        string
	machine          lab.ID
}

const edgeWorker = "pool/0"

func addEdge(c *cluster) edge {
	name, machine, err := c.lab.AddModel(c.t.Context())
	c.must(err)
	e := edge{masters: c, workers: attach(c.t), hub: c.client.Model().Name, name: name, machine: machine}
	e.workers.client, err = c.lab.ConnectTo(c.t.Context(), name)
	c.must(err)
	c.deployCharm("worker", "pool", "-m", name, "--to", "0")
	return e
}

// juju runs a command in the second model, once what it replaces has gone.
func (e edge) juju(command string, args ...string) {
	e.workers.t.Helper()
	e.workers.eventually("juju "+command, unhurried, func() error {
		_, err := e.workers.tryExec("", "juju", append([]string{command, "-m", e.name}, args...)...)
		return err
	})
}

// consume gives the offer another name than its application's, as the workers' model may.
func (e edge) consume() {
	e.masters.juju("offer", "kubernetes-master:kube-control")
	e.juju("consume", e.hub+".kubernetes-master", "hub")
	e.juju("integrate", "pool", "hub")
}

// withdraw undoes consume. An offer that is in use keeps its application, and its model, from going.
func (e edge) withdraw() {
	e.juju("remove-saas", "hub")
	e.masters.eventually("the offer gone", unhurried, func() error {
		_, err := e.masters.tryExec("", "juju", "remove-offer", "kubernetes-master")
		return err
	})
}

func (e edge) waitJoined() {
	e.workers.t.Helper()
	e.workers.waitActive()
	e.masters.waitStatus(leader, model.Active, unhurried, "2 of 2 workers ready")
}

func edgeCannotOffer(e edge) {
	c := e.masters
	c.juju("offer", e.name+".pool:kube-control")
	c.juju("integrate", "kubernetes-master", e.name+".pool")
	c.waitStatus(master, model.Blocked, settleLimit, "Juju grants no secret to an offer", "offer kubernetes-master instead")
	c.juju("remove-saas", "pool")
	e.workers.waitStatus(edgeWorker, model.Blocked, unhurried, "relation is missing")
	c.waitStatus(master, model.Active, unhurried, "1 of 1 workers ready")
}

func edgeJoins(e edge) {
	c := e.masters
	e.consume()
	e.waitJoined()
	node := c.nodeOn(e.machine)
	c.wantIn(c.kubectl("get", "node", node, "--output=yaml"), "leadline.local/unit: "+e.name+"."+edgeWorker)
	c.wantIn(c.run(leader, "smoke-test")["nodes"], "machine-1", node)
	c.wantIn(c.juju("leadline", "why", "-m", e.name), "1 of 1 unit active")
}

// edgeNamesAFault needs the master to know itself in a complaint about hub/0.
func edgeNamesAFault(e edge) {
	c := e.masters
	rule := "INPUT -p tcp --dport 6443 -j DROP -s " + c.address(e.machine)
	c.on(0, "iptables -I "+rule)
	e.workers.waitStatus(edgeWorker, model.Waiting, unhurried, "the firewall on hub/0 blocks 6443/tcp")
	c.on(0, "iptables -D "+rule)
	e.waitJoined()
}

func edgeIsRelatedAgain(e edge) {
	kubelet := e.masters.pids(e.machine, "kubelet")
	e.juju("remove-relation", "pool", "hub")
	e.workers.waitStatus(edgeWorker, model.Blocked, unhurried, "relation is missing")
	e.masters.waitStatus(master, model.Active, unhurried, "1 of 1 workers ready")
	e.juju("integrate", "pool", "hub")
	e.waitJoined()
	if now := e.masters.pids(e.machine, "kubelet"); now != kubelet {
		e.masters.t.Errorf("kubelet ran as %s, and now as %s", kubelet, now)
	}
}

// edgeOutlivesItsMasters has the new masters claim their keys, which no worker in another model may be asked for.
func edgeOutlivesItsMasters(e edge) {
	c := e.masters
	c.keepSecret()
	e.withdraw()
	c.redeployMaster("kubernetes-worker")
	e.consume()
	e.workers.waitStatus(edgeWorker, model.Waiting, settleLimit, "hub/")
	c.relateMasters("etcd")
	e.waitJoined()
	c.wantSecret()
	if secrets := c.juju("secrets", "-m", e.name, "--format=json"); strings.Contains(secrets, "escrow-") {
		c.t.Errorf("the other model keeps the cluster's keys: %s", secrets)
	}
}

func edgeLeaves(e edge) {
	c := e.masters
	node := c.nodeOn(e.machine)
	c.kubectl("wait", "--for=condition=Ready", "--timeout=1m", "node/"+node)
	c.servePod("last", node)
	e.juju("remove-unit", "--no-prompt", edgeWorker)
	c.eventually("its Node gone", settleLimit, func() error {
		if nodes := c.kubectl("get", "nodes", "--output=name"); strings.Contains(nodes, node) {
			return fmt.Errorf("the nodes are %s", nodes)
		}
		return nil
	})
	if pods := c.podProcesses(e.machine); pods != "" {
		c.t.Errorf("the Node is gone before its drain has ended %s", pods)
	}
	c.waitStatus(leader, model.Active, unhurried, "1 of 1 workers ready")
}
