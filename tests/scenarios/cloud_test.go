//go:build scenario

package scenarios

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"leadline/cmd/juju-leadline/model"
	"leadline/lib/addons"
	"leadline/lib/addons/cloudcontroller"
	"leadline/lib/base/loop"
	"leadline/lib/interfaces/cloudrel"
	"leadline/lib/kube"
	"leadline/tests/lab"
	"leadline/tests/standin"
	"leadline/tests/standin/gce"
)

const integrator = "cloud-integrator/0"

// TestCloudLacksItsInternalRule deploys into a GCE project, played by the
// stand-in, from which someone has deleted default-allow-internal.
func TestCloudLacksItsInternalRule(t *testing.T) {
	c := fresh(t, 2)
	cloud, err := c.lab.ServeCloud(t.Context(), 2)
	c.must(err)
	c.cleanup(func(ctx context.Context) error {
		_ = cloud.Close() // It may be closed already.
		return c.lab.SetFilter(ctx, nil)
	})
	c.must(cloud.Change(cloud.CutInternalTraffic))
	c.deploy("kubernetes-core", "--overlay", "./bundles/overlays/cloud.yaml")
	c.juju("config", "kubernetes-master", "api-extra-args=service-node-port-range=20000-22767")
	for _, stage := range []func(*cluster, *lab.Cloud){
		cloudNeedsCredentials, cloudRuleIsNamed, cloudRepairIsKilledAndPurged, cloudRuleIsRepaired, cloudControllerIsApplied, cloudDenyIsNamed,
		cloudTroubleHoldsNothingBack, cloudControllerYields, cloudIsLeftAsFound, everyControllerIsAccepted,
	} {
		stage(c, cloud)
	}
}

func cloudNeedsCredentials(c *cluster, cloud *lab.Cloud) {
	c.waitStatus(integrator, model.Blocked, settleLimit, "juju trust cloud-integrator")
	c.juju("trust", "cloud-integrator")
	c.waitStatus(integrator, model.Blocked, unhurried, "nothing to integrate on a manual cloud")
	c.waitStatus(worker0, model.Blocked, settleLimit, "10.77.0.11")

	secret := c.addSecret("gce-key", "file#file="+cloud.KeyFile)
	c.juju("grant-secret", "gce-key", "cloud-integrator")
	c.juju("config", "cloud-integrator", "provider=GCE", "endpoint="+cloud.Endpoint, "credentials-secret="+secret)
}

func cloudRuleIsNamed(c *cluster, cloud *lab.Cloud) {
	const fix = "juju run cloud-integrator/leader repair-firewall"
	c.waitStatus(worker0, model.Blocked, unhurried, "default lacks", "6443/tcp", fix)
	c.waitStatus(integrator, model.Blocked, unhurried, fix)
	if pids := c.pids(1, "kubelet"); pids != "" {
		c.t.Errorf("kubelet runs behind a closed gate, as %s", pids)
	}
	c.wantIn(c.run(integrator, "inventory")["programs"], "leadline-cloud-integrator")
	audit := c.run(integrator, "audit-firewall")
	c.wantIn(audit["flows"], "DENIED", "Kubernetes API", "overlay")
	c.wantIn(audit["commands"], "gcloud compute firewall-rules create")

	before := cloud.State()
	c.wantIn(c.run(integrator, "repair-firewall", "dry-run=true")["outcome"], "nothing was changed")
	if cloud.State() != before {
		c.t.Errorf("a dry run changed the cloud:\n%s", cloud.State())
	}
}

// cloudRepairIsKilledAndPurged kills a repair of the cluster's own ports when it has made its rule and tagged no machine.
func cloudRepairIsKilledAndPurged(c *cluster, cloud *lab.Cloud) {
	rules := func() (all []gce.Firewall) {
		cloud.Edit(func(*standin.Conduct) { all = slices.Clone(cloud.Firewalls) })
		return all
	}
	before := rules()
	c.hooksMayDie = true
	cloud.Edit(func(conduct *standin.Conduct) {
		conduct.OnCall = func() {
			if len(cloud.Firewalls) > len(before) {
				conduct.OnCall = nil
				_, _ = c.tryOn(0, "pkill -KILL -x dispatch") // If it lives on, the action does not fail.
			}
		}
	})
	c.runFails(integrator, "repair-firewall", "ports=Cluster")
	c.run(integrator, "repair-firewall", "ports=cluster")
	c.waitActive()
	made := rules()[len(before):]
	if len(made) != 1 || slices.ContainsFunc(made[0].Allowed, func(p gce.Ports) bool { return len(p.Ports) == 0 }) {
		c.t.Fatalf("want one rule, for some ports only, got %+v", made)
	}

	c.wantIn(c.run(integrator, "purge", "dry-run=true")["changes"], "delete rule "+made[0].Name)
	c.run(integrator, "purge")
	if diff := cmp.Diff(before, rules()); diff != "" {
		c.t.Errorf("purge has not left the rules as they were:\n%s", diff)
	}
	c.waitStatus(integrator, model.Blocked, unhurried, "repair-firewall")
}

func cloudRuleIsRepaired(c *cluster, cloud *lab.Cloud) {
	before := cloud.State()
	c.run(integrator, "repair-firewall")
	c.waitActive()
	c.wantIn(c.run(integrator, "repair-firewall")["outcome"], "nothing to change")
	if strings.Count(cloud.State(), "0.0.0.0/0") != strings.Count(before, "0.0.0.0/0") {
		c.t.Errorf("the repair lets the world in:\n%s", cloud.State())
	}
	c.smokeTest()
}

func cloudControllerIsApplied(c *cluster, _ *lab.Cloud) {
	c.waitStatus(master, model.Active, unhurried, "cannot pull image", "cloud-controller-manager")
	c.waitArgs(1, "kubelet", "--cloud-provider=external")
	c.wantIn(c.run(integrator, "audit-firewall")["flows"], "20000-22767")
	c.kubectl("--namespace=kube-system", "get", "secret/leadline-cloud-controller", "daemonset/leadline-cloud-controller")
	if taints := c.kubectl("get", "nodes", "--output=jsonpath={..taints}"); strings.Contains(taints, "uninitialized") {
		c.t.Errorf("a controller that cannot start has tainted a node: %s", taints)
	}
	const key = "gserviceaccount"
	if found := c.on(1, "grep -rlI "+key+" /etc /var/lib/leadline /var/lib/kubelet /var/log/juju || true"); found != "" {
		c.t.Errorf("the cloud's key is on the worker, in %s", found)
	}
	if data := c.juju("show-unit", integrator, master, worker0); strings.Contains(data, key) || strings.Contains(data, "PRIVATE KEY") {
		c.t.Errorf("the cloud's key is in relation data:\n%s", data)
	}
}

// cloudDenyIsNamed changes the cloud under a running cluster, which only a failed probe can tell the integrator of.
func cloudDenyIsNamed(c *cluster, cloud *lab.Cloud) {
	deny := gce.Firewall{
		Name: "no-udp", Network: gce.Network, Direction: "INGRESS", SourceRanges: []string{standin.Subnet}, Denied: []gce.Ports{{Protocol: "udp"}},
	}
	c.must(cloud.Change(func() { cloud.Firewalls = append(cloud.Firewalls, deny) }))
	c.waitStatus(worker0, model.Blocked, unhurried, "no-udp in", "denies 4789/udp")
	c.wantIn(c.runFails(integrator, "repair-firewall"), "no-udp", "no repair can override it")
	c.must(cloud.Change(func() {
		cloud.Firewalls = slices.DeleteFunc(cloud.Firewalls, func(f gce.Firewall) bool { return f.Name == deny.Name })
	}))
	c.waitActive()
}

func cloudTroubleHoldsNothingBack(c *cluster, cloud *lab.Cloud) {
	for says, conduct := range map[string]standin.Conduct{
		"rejects the credentials":                {Rejects: true},
		"lack permission compute.instances.list": {Forbids: "compute.instances.list"},
	} {
		cloud.Edit(func(now *standin.Conduct) { *now = conduct })
		c.updateStatus(integrator)
		c.waitFor(says, unhurried, allOf(unitIs(integrator, model.Blocked, says), active(master, worker0, "etcd/0")))
	}
	cloud.Edit(func(now *standin.Conduct) { *now = standin.Conduct{} })
	c.juju("config", "cloud-integrator", "endpoint=http://"+lab.SwitchAddress+":9")
	c.waitFor("an API out of reach", unhurried, allOf(unitIs(integrator, model.Blocked, "cannot reach"), active(master, worker0, "etcd/0")))
	c.juju("config", "cloud-integrator", "endpoint="+cloud.Endpoint)
	c.waitActive()
}

func cloudControllerYields(c *cluster, _ *lab.Cloud) {
	c.kubectl("--namespace=kube-system", "run", "theirs", "--image=example.invalid/cloud-controller-manager:1")
	c.updateStatus(master)
	c.waitStatus(master, model.Blocked, unhurried, "another cloud controller runs as theirs")
	if left := c.kubectl("--namespace=kube-system", "get", "daemonsets", "--output=name"); left != "" {
		c.t.Errorf("there are two controllers: %s", left)
	}
	c.kubectl("--namespace=kube-system", "delete", "pod", "theirs", "--now")
	c.waitStatus(master, model.Active, unhurried, "cannot pull image")
}

// everyControllerIsAccepted has the real API server judge the other clouds' manifests.
func everyControllerIsAccepted(c *cluster, _ *lab.Cloud) {
	client, err := kube.New(c.restConfig())
	c.must(err)
	keeper := &addons.Keeper{Client: client, Wait: loop.NewBudget(unhurried)}
	for _, cloud := range []string{"ec2", "openstack", "opennebula"} {
		set, err := cloudcontroller.Manager{
			Controller: cloudrel.Controller{Cloud: cloud}, Cluster: "lab", Kubernetes: c.unit(master).Version,
			Configuration: cloudrel.Configuration{Files: map[string]string{cloudrel.ConfigFile: "[Global]\n"}},
		}.Set()
		c.must(err)
		c.must(keeper.Apply(c.t.Context(), set))
		c.wantIn(c.kubectl("--namespace=kube-system", "get", "daemonsets", "--output=yaml"), "--cloud-provider="+strings.Replace(cloud, "ec2", "aws", 1))
	}
	c.must(cloudcontroller.Withdraw(c.t.Context(), keeper))
}

func cloudIsLeftAsFound(c *cluster, cloud *lab.Cloud) {
	untouched := gce.New(2)
	c.must(cloud.Change(func() { cloud.Firewalls = slices.Insert(cloud.Firewalls, 0, untouched.Firewalls[0]) }))
	c.juju("remove-application", "--no-prompt", "cloud-integrator")
	c.waitFor("the integrator gone", unhurried, unitGone(integrator))
	if cloud.State() != untouched.State() {
		c.t.Errorf("the integrator has left the cloud as:\n%s", cloud.State())
	}
	c.eventually("the controller gone, and its key", unhurried, func() error {
		left, err := c.tryKubectl("--namespace=kube-system", "get", "secrets,daemonsets", "--output=name")
		if strings.Contains(left, "cloud-controller") {
			err = fmt.Errorf("found %s", left)
		}
		return err
	})
	c.waitActive()
}
