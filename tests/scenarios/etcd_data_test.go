//go:build scenario

package scenarios

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"leadline/cmd/juju-leadline/model"
	"leadline/tests/lab"
)

func etcdFillsUp(c *cluster) {
	mostDown := 0
	stop := c.steadily(func(context.Context) {
		down := 0
		for machine := range lab.ID(3) {
			if _, err := c.tryOn(machine, "exec 3<>/dev/tcp/127.0.0.1/2379"); err != nil {
				down++
			}
		}
		mostDown = max(mostDown, down)
	})
	c.juju("config", "etcd", "management_port=12380", "quota=2 MiB", "etcd-extra-args=--log-level warn")
	c.eventually("every member on the new peer port", unhurried, func() error {
		list, err := c.tryOn(0, "etcdctl member list")
		return contains(list, err, "10.77.0.11:12380", "10.77.0.12:12380", "10.77.0.13:12380")
	})
	c.waitMembers(0, 1, 2)
	stop()
	if mostDown > 1 {
		c.t.Errorf("%d members were down at once", mostDown)
	}

	c.on(0, "for i in $(seq 40); do head -c 300000 /dev/zero | tr '\\0' x | etcdctl put filler || break; done")
	c.waitStatus("etcd/1", model.Blocked, unhurried, "NOSPACE alarm", "of quota 2.0MiB", "then alarm-disarm")
	c.wantIn(c.run("etcd/1", "alarm-list")["alarms"], "NOSPACE alarm on etcd/")
	c.run("etcd/1", "compact")
	c.wantIn(c.run("etcd/1", "defrag")["members"], "etcd/0", "etcd/1", "etcd/2")
	c.waitStatus("etcd/1", model.Blocked, unhurried, "with room again", "juju run etcd/1 alarm-disarm")
	c.run("etcd/1", "alarm-disarm")
	c.waitMembers(0, 1, 2)
	c.on(2, "etcdctl del filler && etcdctl put writable yes")
}

// startS3 runs SeaweedFS on the switch until the scenario ends, and returns the URL of an empty bucket.
func (c *cluster) startS3(accessKey, secretKey string) string {
	const host = "10.77.0.1"
	identities := fmt.Sprintf(`{"identities": [{"name": "etcd", "credentials": [{"accessKey": %q, "secretKey": %q}], "actions": ["Admin"]}]}`, accessKey, secretKey)
	c.serve("weed", "server", "-ip="+host, "-dir="+c.t.TempDir(), "-master.volumeSizeLimitMB=16", "-volume.max=20", "-volume.minFreeSpace=0",
		"-master.telemetry=false", "-s3", "-s3.config="+c.tempFile("s3.json", identities))
	c.eventually("SeaweedFS", unhurried, func() error {
		if _, err := c.tryOn(0, "exec 3<>/dev/tcp/"+host+"/8333"); err != nil {
			return err
		}
		out, err := c.tryExec("s3.bucket.create -name backups\ns3.bucket.list\n", "weed", "shell", "-master="+host+":9333")
		return contains(out, err, "backups")
	})
	return "http://" + host + ":8333/backups/lab"
}

func etcdRestoresFromS3(c *cluster) {
	url := c.startS3("leadline", "fathom-fathom")
	secret := c.addSecret("s3", "access-key=leadline", "secret-key=wrong")
	c.juju("grant-secret", "s3", "etcd")
	c.configure("etcd", "s3-url="+url, "s3-credentials="+secret, "snapshot-interval=10s", "snapshot-retention=1")
	c.waitFor("the refusal in the status of etcd's leader", unhurried, func(status model.Status) error {
		var others []error
		for machine := range lab.ID(3) {
			err := unitIs(etcdUnit(machine), model.Blocked, "snapshots are refused by 10.77.0.1:8333")(status)
			if err == nil {
				return nil
			}
			others = append(others, err)
		}
		return errors.Join(others...)
	})
	c.juju("update-secret", "s3", "access-key=leadline", "secret-key=fathom-fathom")
	var first string
	c.eventually("a scheduled copy that replaces the one before", unhurried, func() error {
		result, err := c.tryRun("etcd/0", "list-snapshots")
		copies := regexp.MustCompile(`scheduled-\w+`).FindAllString(result.Values["s3"], -1)
		if len(copies) == 1 && first == "" {
			first = copies[0]
		}
		if len(copies) != 1 || copies[0] == first {
			return errors.Join(fmt.Errorf("the store holds %q", copies), err)
		}
		return nil
	})

	taken := c.run("etcd/0", "snapshot")
	c.wantIn(c.on(0, "sha256sum "+taken["path"]), taken["sha256"])
	c.on(0, "etcdctl put later yes && head -c 8192 "+taken["path"]+" >/root/cut.db")
	running := c.pids(0, "etcd")
	c.wantIn(c.runFails("etcd/0", "restore", "file=/root/cut.db"), "nothing was changed", "cut short")
	c.wantIn(c.runFails("etcd/0", "restore", "file=/etc/os-release"), "nothing was changed", "not an etcd snapshot")
	c.wantIn(c.pids(0, "etcd")+" "+c.on(0, "etcdctl get later --print-value-only"), running+" yes")

	// Another unit than the one that took it, so the file can only come from the store.
	c.run("etcd/1", "restore", "file="+taken["s3"])
	c.eventually("the old data to be put aside", unhurried, func() error {
		_, err0 := c.tryOn(0, "ls /var/lib/etcd/aside/*/data/member/snap/db")
		_, err2 := c.tryOn(2, "ls /var/lib/etcd/aside/*/data/member/snap/db")
		return errors.Join(err0, err2)
	})
	c.waitMembers(0, 1, 2)
	if later := c.on(2, "etcdctl get later"); strings.Contains(later, "yes") {
		c.t.Error("a key from after the snapshot is still there")
	}
}
