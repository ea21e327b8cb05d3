//go:build scenario

package scenarios

import (
	"fmt"
	"strings"
	"testing"

	"leadline/cmd/juju-leadline/model"
	"leadline/tests/lab"
)

// TestLongVolumesMountOnlyWithTheirData has the storage of the cloud overlay, which on the lab is of the pool rootfs.
func TestLongVolumesMountOnlyWithTheirData(t *testing.T) {
	c := fresh(t, 3)
	c.deploy("kubernetes-core", "--overlay", "./bundles/overlays/cloud.yaml")
	c.juju("add-unit", "kubernetes-worker", "--to", "2")
	c.waitFor("the cluster", settleLimit, active(master, "etcd/0", worker0, workerUnit(1)))
	c.wantIn(c.juju("storage"), "etcd/0", master, worker0, workerUnit(1))
	for _, stage := range []func(*cluster){hostPathIsGuardedInUse, missingDataDoesNotMount, unmountedStorageDoesNotMount, volumeFollowsItsData, detachedStorageIsLeftAlone} {
		stage(c)
	}
}

// hostPathManifest is keeperManifest with a volume for which kubelet would create the folder.
func hostPathManifest() string {
	return strings.Replace(keeperManifest, "metadata: {name: data}", "metadata: {name: data, annotations: {volumeType: hostPath}}", 1)
}

func hostPathIsGuardedInUse(c *cluster) {
	c.apply(fmt.Sprintf(strings.Replace(hostPathManifest(), "kubernetes.io/hostname", "juju-application", 1), "kubernetes-worker", c.smokeImage()))
	c.kubectl("rollout", "status", "statefulset/keeper", "--timeout=2m")
	c.kubectl("exec", "keeper-0", "--", "/smoke", "write", "/data/word", "fathom")
	const container = "--output=jsonpath={.status.containerStatuses[0].containerID}"
	before := c.kubectl("get", "pod/keeper-0", container)

	c.updateStatus(master)
	c.kubectl("wait", "--for=jsonpath={.spec.hostPath.type}=Directory", "pv", "--all")
	c.kubectl("wait", "--for=jsonpath={.status.phase}=Bound", "--timeout=1m", "pv/"+c.keeperVolume(), "pvc/data-keeper-0")
	if c.waitWord("fathom"); c.kubectl("get", "pod/keeper-0", container) != before {
		c.t.Error("the pod was restarted")
	}
	machine, _ := c.keeperHome()
	c.wantIn(c.on(machine, "cat /var/lib/juju/storage/volumes/*/leadline-volumes/*/word"), "fathom")
}

func (c *cluster) keeperVolume() string {
	return c.kubectl("get", "pvc/data-keeper-0", "--output=jsonpath={.spec.volumeName}")
}

// keeperHome returns the worker that the scheduler has chosen.
func (c *cluster) keeperHome() (lab.ID, string) {
	if c.kubectl("get", "pod/keeper-0", "--output=jsonpath={.spec.nodeName}") == "machine-1" {
		return 1, worker0
	}
	return 2, workerUnit(1)
}

// waitNoMount waits until kubelet has given up a try to start the pod, and checks that it has made no folder.
func (c *cluster) waitNoMount(machine lab.ID, pod string) {
	c.t.Helper()
	c.eventually("kubelet's refusal", unhurried, func() error {
		events, err := c.tryKubectl("events", "--for=pod/"+pod, "--types=Warning")
		return contains(events, err, "FailedMount", `for volume "pvc-`)
	})
	if made := c.on(machine, "ls /var/lib/local-path/ 2>/dev/null; true"); made != "" {
		c.t.Errorf("an empty folder was made: %s", made)
	}
}

func missingDataDoesNotMount(c *cluster) {
	machine, worker := c.keeperHome()
	c.on(machine, "mv /var/lib/local-path/pvc-* /root/")
	c.kubectl("delete", "pod/keeper-0")
	c.waitNoMount(machine, "keeper-0")
	c.updateStatus(worker)
	c.waitStatus(master, model.Blocked, unhurried, "no data on "+c.nodeOn(machine)+" for claim default/data-keeper-0: put its folder back")

	c.on(machine, "mv /root/pvc-* /var/lib/local-path/")
	c.updateStatus(worker)
	c.waitStatus(master, model.Active, unhurried)
	c.waitWord("fathom")
}

// unmountedStorageDoesNotMount boots a worker while Juju, which mounts its storage, is down.
func unmountedStorageDoesNotMount(c *cluster) {
	machine, worker := c.keeperHome()
	c.kubectl("delete", "events", "--all")
	c.powerOff(lab.Controller)
	c.powerOff(machine)
	c.powerOn(machine)
	c.waitNoMount(machine, "keeper-0")
	c.powerOn(lab.Controller)
	c.waitWord("fathom")
	c.waitFor("the worker's return", settleLimit, active(master, worker))
}

// volumeFollowsItsData copies the storage's content, since no pool of the lab can move to another machine.
func volumeFollowsItsData(c *cluster) {
	machine, worker := c.keeperHome()
	other, heir := lab.ID(1), worker0
	if machine == other {
		other, heir = 2, workerUnit(1)
	}
	node, packed := c.nodeOn(machine), c.on(machine, "tar -C /var/lib/local-path/ -cz . | base64 -w0")
	c.juju("remove-unit", "--no-prompt", worker)
	c.waitStatus(master, model.Active, settleLimit, "claim default/data-keeper-0 is on removed node "+node)

	c.on(other, "echo "+packed+" | base64 -d | tar -C /var/lib/local-path/ -xz")
	c.updateStatus(heir)
	c.waitWord("fathom")
}

func detachedStorageIsLeftAlone(c *cluster) {
	machine, _ := c.keeperHome()
	c.kubectl("delete", "events", "--all")
	c.juju("detach-storage", "volumes/"+c.on(machine, "ls /var/lib/juju/storage/volumes"))
	c.waitStatus(master, model.Blocked, unhurried, "no data on "+c.nodeOn(machine))
	c.waitNoMount(machine, "keeper-0")

	c.kubectl("delete", "--wait=false", "pvc/data-keeper-0", "pod/keeper-0")
	c.kubectl("rollout", "status", "statefulset/keeper", "--timeout=2m")
	c.updateStatus(master)
	c.waitStatus(master, model.Active, unhurried)
}

// TestLongVolumesAfterARestoreInANewModel has a volume of each type in the snapshot, and a node of the same name.
func TestLongVolumesAfterARestoreInANewModel(t *testing.T) {
	c := labCore(t)
	c.spoil()
	create := func(manifest, name string) {
		c.kubectl("create", "--filename", c.tempFile("set.yaml", fmt.Sprintf(strings.ReplaceAll(manifest, "keeper", name), "machine-1", c.smokeImage())))
		c.kubectl("rollout", "status", "statefulset/"+name, "--timeout=2m")
	}
	create(keeperManifest, "keeper")
	c.kubectl("exec", "keeper-0", "--", "/smoke", "write", "/data/word", "fathom")
	c.juju("config", "kubernetes-master", "enable-local-storage=false")
	c.kubectl("wait", "--for=delete", "--timeout=2m", "namespace/leadline-storage")
	c.waitWord("fathom")
	c.juju("config", "kubernetes-master", "enable-local-storage=true")

	saved := backUp(c)
	create(hostPathManifest(), "elder")
	c.juju("scp", "etcd/0:"+c.run("etcd/0", "snapshot", "target=/home/ubuntu")["path"], saved.snapshot)
	t.Log("the snapshot's hostPath is of type", c.kubectl("get", "pv", "--output=jsonpath={..hostPath.type}"))
	packed := c.on(1, "cd /var/lib/local-path && tar -cz pvc-* | base64 -w0")
	c.disconnect()

	c = fresh(t, 2)
	secret := c.addSecret("keys", "keys#file="+saved.keys, "passphrase#file="+saved.passphrase)
	c.deploy("kubernetes-core", "--overlay", c.tempFile("restore.yaml", "applications: {kubernetes-master: {options: {restore-keys: '"+secret+"'}}}\n"))
	c.waitFor("etcd", settleLimit, active("etcd/0"))
	c.juju("scp", saved.snapshot, "etcd/0:snapshot.db")
	c.run("etcd/0", "restore", "file=/home/ubuntu/snapshot.db")
	c.juju("grant-secret", "keys", "kubernetes-master")
	c.waitStatus(master, model.Blocked, settleLimit, "no data on machine-1 for claim default/data-", "(+1)")
	c.waitNoMount(1, "keeper-0")
	c.waitNoMount(1, "elder-0")

	c.on(1, "echo "+packed+" | base64 -d | tar -C /var/lib/local-path -xz")
	c.updateStatus(worker0)
	c.waitActive()
	c.waitWord("fathom")
}
