//go:build scenario

package scenarios

import (
	"fmt"
	"strings"
	"testing"

	"leadline/cmd/juju-leadline/model"
	"leadline/tests/lab"
)

// TestEtcdOutlivesItsOperator runs the commands that could cost a write, quorum or a revocation. Unit N is on machine N.
func TestEtcdOutlivesItsOperator(t *testing.T) {
	c := fresh(t, 3)
	c.deployCharm("etcd", "etcd", "-n3", "--to=0,1,2", "--storage=data=rootfs,1G")
	c.waitStatus("etcd/0", model.Active, settleLimit, "3 members")
	c.on(0, "etcdctl put kept yes")
	c.waitMembers(0, 1, 2)
	c.wantIn(c.on(0, "stat -c '%a %U:%G' "+etcdStorage+"/current/data; ps -o user= -C etcd"), "700 etcd:etcd\netcd")

	c.stages(t, []etcdStage{
		{"refuses to rebuild a lone member", etcdRefusesToRebuildALoneMember},
		{"revokes for good", etcdRevokesForGood},
		{"takes snapshots without Juju", etcdTakesSnapshotsWithoutJuju},
		{"leaves beside a member that is off", etcdLeavesBesideAMemberThatIsOff},
		{"rebuilds right after a power cut", etcdRebuildsWhenTheOtherIsOff},
	})
}

// etcdStorage matches where a machine's one storage is mounted.
const etcdStorage = "/var/lib/juju/storage/data/*"

func etcdRefusesToRebuildALoneMember(c *cluster) {
	c.fault("internal-traffic", 2)
	c.eventually("a write through the other two", unhurried, func() error {
		_, err := c.tryOn(0, "etcdctl --command-timeout=2s put acknowledged yes")
		return err
	})
	// So soon the others may not have been asked yet, and the action then leaves the refusal to the hooks.
	result, err := c.tryRun("etcd/2", "rebuild")
	c.t.Log("the first rebuild:", result.Values, err)
	c.eventually("the others' answer", unhurried, func() error {
		verdict, err := c.tryOn(2, "cat /var/lib/leadline/etcd/verdict.json")
		return contains(verdict, err, "where etcd has quorum")
	})
	c.wantIn(c.runFails("etcd/2", "rebuild"), "nothing was changed", "has quorum")
	c.heal()
	c.waitMembers(0, 1, 2)
	for machine := range lab.ID(3) {
		if out := c.on(machine, "etcdctl get acknowledged --print-value-only; ls "+etcdStorage); !strings.HasPrefix(out, "yes") || strings.Contains(out, "aside") {
			c.t.Errorf("machine %s has: %s", machine, out)
		}
	}
}

func etcdRevokesForGood(c *cluster) {
	unpack := func(folder string) (id string) {
		packaged := c.run("etcd/1", "package-client-credentials")
		c.on(1, fmt.Sprintf("mkdir %s && tar xf %s --strip-components=1 -C %[1]s", folder, packaged["path"]))
		return packaged["id"]
	}
	read := func(folder string) (string, error) {
		return c.tryOn(1, "cd "+folder+" && . ./etcdctl.env && ETCDCTL_ENDPOINTS=https://127.0.0.1:2379 etcdctl get kept 2>&1 || true")
	}
	wantOnlyValid := func() {
		c.eventually("a read with the valid credential", unhurried, func() error { out, err := read("/root/valid"); return contains(out, err, "yes") })
		c.eventually("a refusal of the revoked one", unhurried, func() error {
			out, err := read("/root/revoked")
			if strings.Contains(out, "yes") {
				c.t.Fatal("a revoked credential reads")
			}
			return contains(out, err, "permission denied")
		})
	}
	revoked := unpack("/root/revoked")
	unpack("/root/valid")
	c.eventually("a read before the revocation", unhurried, func() error { out, err := read("/root/revoked"); return contains(out, err, "yes") })
	taken := c.run("etcd/1", "snapshot")
	c.run("etcd/2", "revoke-client-credentials", "id="+revoked)
	wantOnlyValid()

	c.run("etcd/1", "restore", "file="+taken["path"])
	wantOnlyValid()
	c.eventually("the others to follow", unhurried, func() error {
		if _, err := c.tryOn(0, "ls "+etcdStorage+"/aside"); err != nil {
			return err
		}
		_, err := c.tryOn(2, "ls "+etcdStorage+"/aside")
		return err
	})
	c.waitMembers(0, 1, 2)
}

func etcdTakesSnapshotsWithoutJuju(c *cluster) {
	c.configure("etcd", "snapshot-interval=10s")
	c.eventually("the schedule", unhurried, func() error {
		_, err := c.tryOn(1, `grep -q '"interval":10000000000,' /var/lib/leadline/etcd/snapshots/schedule.json`)
		return err
	})
	c.hooksMayDie = true
	c.on(1, "systemctl stop jujud-machine-1 && touch /root/stopped")
	c.eventually("a snapshot while no hook can run", unhurried, func() error {
		found, err := c.tryOn(1, "find "+etcdStorage+"/snapshots -name 'scheduled-*' -newer /root/stopped")
		return contains(found, err, "scheduled-")
	})
	c.on(1, "systemctl start jujud-machine-1")
	c.waitMembers(0, 1, 2)
}

func etcdLeavesBesideAMemberThatIsOff(c *cluster) {
	c.powerOff(2)
	c.juju("remove-unit", "etcd/1", "--no-prompt")
	c.waitFor("the unit gone", settleLimit, unitGone("etcd/1"))
	c.on(0, "etcdctl put serving yes")

	// At boot Pebble is up before Juju has mounted the storage.
	c.powerOn(2)
	c.waitMembers(0, 2)
	if under := c.on(2, "unshare --mount sh -ec 'umount "+etcdStorage+"; ls -A "+etcdStorage+"'"); under != "" {
		c.t.Errorf("etcd has written under the mount point: %s", under)
	}
}

func etcdRebuildsWhenTheOtherIsOff(c *cluster) {
	c.powerOff(2)
	c.eventually("the loss of quorum", unhurried, func() error {
		out, err := c.tryOn(0, "etcdctl --command-timeout=1s get kept >/dev/null 2>&1 || echo lost")
		return contains(out, err, "lost")
	})
	c.run("etcd/0", "rebuild")
	c.waitMembers(0)
}

// TestEtcdKeepsOtherCharmsFromKubernetes relates a charm that asks for a certificate as a master does.
func TestEtcdKeepsOtherCharmsFromKubernetes(t *testing.T) {
	c := core(t)
	c.spoil()
	running := c.pids(0, "kube-apiserver")
	dir := c.shellCharm("{name: guest, summary: a client, description: a client, requires: {etcd: {interface: etcd}}}", `
[ -n "$JUJU_REMOTE_UNIT" ] || exit 0
[ -e /root/guest.csr ] || openssl req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj / -keyout /root/guest.key -out /root/guest.csr
relation-set request="{\"format\":1,\"data\":{\"csr\":\"$(sed -z 's/\n/\\n/g' /root/guest.csr)\"}}"
offer=$(relation-get offer)
case $offer in *'"guest/0":"'*)
	printf '%s' "$offer" | sed 's/.*"guest\/0":"\([^"]*\)".*/\1/; s/\\n/\n/g' >/root/guest.crt
	status-set active
esac`)
	c.juju("deploy", dir, "--base", "ubuntu@22.04", "--to", "0")
	c.juju("integrate", "guest", "etcd")
	c.waitStatus("guest/0", model.Active, settleLimit)

	asGuest := func(command string) string {
		return c.on(0, "ETCDCTL_CERT=/root/guest.crt ETCDCTL_KEY=/root/guest.key timeout 10 etcdctl "+command+" 2>&1 || true")
	}
	for _, key := range []string{"/calico/pool", "/own", "own"} {
		c.wantIn(asGuest("put "+key+" mine"), "OK")
	}
	for _, command := range []string{
		"get /registry/namespaces/default", "get --prefix ''", "watch --prefix /registry/", "put /registry/namespaces/guest x",
		"put /leadline/guest x", "put compact_rev_key 1", "snapshot save /root/guest.db", "compact 2", "user list",
	} {
		if out := asGuest(command); !strings.Contains(out, "permission denied") {
			t.Errorf("etcdctl %s: %.200s", command, out)
		}
	}

	c.juju("remove-relation", "guest", "etcd")
	c.eventually("the end of its rights", unhurried, func() error { return contains(asGuest("get /own"), nil, "permission denied") })
	c.kubectl("create", "configmap", "written")
	if now := c.pids(0, "kube-apiserver"); now != running {
		t.Errorf("the API server was restarted: %s became %s", running, now)
	}
}
