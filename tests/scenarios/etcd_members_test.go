//go:build scenario

package scenarios

import (
	"fmt"
	"strings"
	"testing"

	"leadline/cmd/juju-leadline/model"
	"leadline/tests/lab"
)

// TestEtcdLosesNothing takes one cluster through its life. Unit N is on machine N.
func TestEtcdLosesNothing(t *testing.T) {
	c := fresh(t, 3)
	c.deployCharm("etcd", "etcd", "--to", "0")
	c.deployForeignClient()
	c.waitStatus("etcd/0", model.Active, settleLimit, "leader, 1 member, no alarms")
	c.on(0, "etcdctl put kept yes")

	c.stages(t, []etcdStage{
		{"grows only over a proved peer port", etcdGrows},
		{"rolls new options and outlives its quota", etcdFillsUp},
		{"restores three members from S3", etcdRestoresFromS3},
		{"is rebuilt from a survivor", etcdIsRebuilt},
		{"follows a new address", etcdMoves},
		{"serves other clients", etcdServesOthers},
		{"shrinks", etcdShrinks},
	})
}

type etcdStage struct {
	name string
	run  func(*cluster)
}

// stages runs each as a subtest, up to the first that fails.
func (c *cluster) stages(t *testing.T, stages []etcdStage) {
	for _, stage := range stages {
		if !t.Run(stage.name, func(t *testing.T) {
			staged := attach(t)
			staged.hooksMayDie = c.hooksMayDie
			stage.run(staged)
			c.hooksMayDie = staged.hooksMayDie
		}) {
			c.reported = true
			return
		}
	}
}

func etcdUnit(machine lab.ID) string { return "etcd/" + machine.String() }

// waitMembers waits until these machines, and no others, are voters that serve the first key.
func (c *cluster) waitMembers(machines ...lab.ID) {
	c.t.Helper()
	var conditions []condition
	for _, machine := range machines {
		conditions = append(conditions, unitIs(etcdUnit(machine), model.Active, fmt.Sprintf(", %d member", len(machines))))
	}
	c.waitFor(fmt.Sprint("members on ", machines), settleLimit, func(status model.Status) error {
		if err := allOf(conditions...)(status); err != nil {
			return err
		}
		for _, machine := range machines {
			out, err := c.tryOn(machine, "etcdctl get kept --print-value-only && etcdctl member list | wc -l")
			if err := contains(out, err, fmt.Sprint("yes\n", len(machines))); err != nil {
				return err
			}
		}
		return nil
	})
}

func etcdGrows(c *cluster) {
	defer c.forbidMessages("yet to start the cluster", "down: ", "no spare voter")()
	c.fault("etcd-peer-port", 1)
	c.juju("add-unit", "etcd", "--to", "1")
	c.waitStatus("etcd/1", model.Blocked, unhurried, "from etcd/0, 2380/tcp to etcd/1 10.77.0.12 is dropped")
	c.waitMembers(0)
	c.wantIn(c.run("etcd/0", "check-network")["table"], "etcd/1", "2380/tcp", "timeout")
	c.juju("add-unit", "etcd", "--to", "2")
	c.heal()
	c.waitMembers(0, 1, 2)
}

func etcdIsRebuilt(c *cluster) {
	c.wantIn(c.runFails("etcd/2", "rebuild"), "has quorum")
	c.on(2, "etcdctl put last acknowledged")
	c.powerOff(0)
	c.powerOff(1)
	c.waitStatus("etcd/2", model.Blocked, unhurried, "quorum is lost without etcd/0, etcd/1", "juju run etcd/2 rebuild")
	c.run("etcd/2", "rebuild")
	c.waitMembers(2)
	c.on(2, "etcdctl put rebuilt yes")

	// Together these two have a quorum of the old cluster.
	c.powerOn(0)
	c.powerOn(1)
	c.waitMembers(0, 1, 2)
	c.wantIn(c.on(0, "etcdctl get last; etcdctl get rebuilt"), "acknowledged", "yes")
}

func etcdMoves(c *cluster) {
	const moved = "10.77.0.99"
	c.powerOff(1)
	c.powerOnAt(1, moved)
	c.eventually("the new address in the member list", unhurried, func() error {
		list, err := c.tryOn(0, "etcdctl member list")
		return contains(list, err, "https://"+moved+":12380, https://"+moved+":2379")
	})
	c.waitMembers(0, 1, 2)
	c.wantIn(c.run("etcd/0", "health")["members"], moved)
}

// deployForeignClient relates a charm that, like Canonical's, writes nothing on the relation.
func (c *cluster) deployForeignClient() {
	dir := c.shellCharm("{name: foreign, summary: a client, description: a client, requires: {etcd: {interface: etcd}}}", `
if [ -n "$JUJU_REMOTE_UNIT" ] && [ -n "$(relation-get client_key)" ]; then
	for key in connection_string client_ca client_cert client_key; do relation-get $key >/root/$key; done
	status-set active
fi`)
	c.juju("deploy", dir, "--base", "ubuntu@22.04", "--to", "2")
	c.juju("integrate", "foreign", "etcd")
}

func etcdServesOthers(c *cluster) {
	const asForeign = "export ETCDCTL_CACERT=/root/client_ca ETCDCTL_CERT=/root/client_cert ETCDCTL_KEY=/root/client_key; "
	c.eventually("the legacy reply", settleLimit, func() error {
		out, err := c.tryOn(2, asForeign+"ETCDCTL_ENDPOINTS=$(cat /root/connection_string) etcdctl get kept")
		return contains(out, err, "yes")
	})
	// etcd answers /members on its peer port to whom it takes for a member.
	const askPeerPort = "printf 'GET /members HTTP/1.0\\r\\n\\r\\n' | openssl s_client -quiet -connect 127.0.0.1:12380 -cert %s -key %s 2>&1 || true"
	c.wantIn(c.on(2, fmt.Sprintf(askPeerPort, "/etc/leadline/etcd/pki/member.crt", "/etc/leadline/etcd/pki/member.key")), "peerURLs")
	if out := c.on(2, fmt.Sprintf(askPeerPort, "/root/client_cert", "/root/client_key")); strings.Contains(out, "peerURLs") {
		c.t.Errorf("a client passes for a member: %s", out)
	}

	archive := c.run("etcd/0", "package-client-credentials")["path"]
	c.wantIn(c.on(0, "cd $(mktemp -d) && tar xf "+archive+" && cd etcd_credentials && . ./etcdctl.env && etcdctl get kept"), "yes")

	const served = "openssl s_client -connect 127.0.0.1:2379 </dev/null 2>/dev/null | openssl x509 -noout -subject"
	running := c.pids(2, "etcd")
	c.run("etcd/0", "rotate-certificates")
	c.eventually("a new certificate in use", unhurried, func() error {
		subject, err := c.tryOn(2, served)
		return contains(strings.ReplaceAll(subject, " ", ""), err, "serialNumber=1")
	})
	if now := c.pids(2, "etcd"); now != running {
		c.t.Errorf("etcd was restarted: %s became %s", running, now)
	}
}

func etcdShrinks(c *cluster) {
	c.waitMembers(0, 1, 2)
	c.juju("add-unit", "foreign", "--to", "1") // Juju removes a machine with its last unit.
	c.juju("remove-unit", "etcd/1", "--force", "--no-wait", "--no-prompt")
	c.waitMembers(0, 2)

	// The next unit on that machine clears away what the last one left running.
	c.juju("add-unit", "etcd", "--to", "1")
	c.waitStatus("etcd/3", model.Active, settleLimit, "3 members")
	c.on(1, `export ETCDCTL_ENDPOINTS=$(etcdctl member list | awk -F', ' '{print $5}' | paste -sd,)
		etcdctl move-leader $(etcdctl member list | awk -F', ' '$3 == "etcd-3" {print $1}')`)

	c.juju("remove-unit", "etcd/2", "etcd/3", "--no-prompt")
	c.waitFor("both units gone", unhurried, allOf(unitGone("etcd/2"), unitGone("etcd/3")))
	c.waitMembers(0)
	for _, machine := range []lab.ID{1, 2} {
		if left := c.pids(machine, "etcd"); left != "" {
			c.t.Errorf("etcd still runs on machine %s", machine)
		}
	}
}
