//go:build scenario

package scenarios

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"leadline/cmd/juju-leadline/model"
	"leadline/tests/lab"
	"leadline/tests/oracle"
)

const (
	// emulated is the limit for what takes seconds on a real processor.
	emulated = 20 * time.Minute
	// newest is the series that `make payloads` packs by default.
	newest = "1.37"
	// onCgroupV1 lets such a release run on the containers of a host that has cgroup v1.
	onCgroupV1 = "kubelet-extra-config={failCgroupV1: false}"
)

// deployRelease puts a master and etcd on machine 0, and workers on these machines.
func (c *cluster) deployRelease(series, workerMachines string) {
	c.t.Helper()
	c.deployCharm("etcd", "etcd", "--to=0")
	c.deployCharmOf(series, "master", "kubernetes-master", "--to=0", "--config", onCgroupV1)
	c.deployCharmOf(series, "worker", "kubernetes-worker", fmt.Sprint("-n", strings.Count(workerMachines, ",")+1), "--to", workerMachines, "--config", onCgroupV1)
	c.juju("integrate", "kubernetes-master", "etcd")
	c.juju("integrate", "kubernetes-master", "kubernetes-worker")
}

// TestLongVirtualWorker has the newest Kubernetes on a machine with its own kernel, and no iptables.
func TestLongVirtualWorker(t *testing.T) {
	const vm = 2
	c := orReused(t, func(t testing.TB) *cluster {
		c := fresh(t, vm)
		c.addMachineOf(lab.Virtual)
		c.on(vm, "! command -v iptables")
		c.fault("module-missing", vm)
		stop := c.forbidMessages("cannot reach the kubernetes Service")
		defer stop()
		c.deployRelease(newest, "1,2")
		c.waitStatus(workerUnit(1), model.Blocked, emulated, "lacks br_netfilter", "install its extra modules")
		c.heal()
		c.waitFor("all active", emulated, active())
		return c
	})
	node := c.nodeOf(workerUnit(1))
	c.wantIn(c.kubectl("get", "node", node.name, "--output=wide"), "v"+newest, "cloud-amd64", "containerd://2.3")
	c.wantIn(c.run(node.unit, "explain")["settings.kubelet"], `"cgroupDriver":"systemd"`, "/resolv.conf")
	c.wantIn(c.run(master, "smoke-test")["nodes"], node.name)
	c.patience = settleLimit
	u := withUser(c)
	for _, stage := range []struct {
		name string
		run  func(user, kubeNode)
	}{
		{"AppArmor", podsAreConfined},
		{"needrestart", outlivesNeedrestart},
		{"networkd", outlivesNetworkd},
		{"WireGuard", encryptsInItsKernel},
		{"clock", namesItsClock},
		{"module", namesALostModule},
		{"reboot with swap and a bond", rebootsWithSwapAndABond},
		{"power cut", func(u user, on kubeNode) { u.comesBackFrom("power-cut", on) }},
	} {
		t.Run(stage.name, func(t *testing.T) { stage.run(u.in(t), node) })
	}
}

// podsAreConfined also ends them, for which AppArmor must let runc's signal in.
func podsAreConfined(u user, on kubeNode) {
	for name, hostUsers := range map[string]bool{"plain": true, "own-users": false} {
		// Before Linux 6.3 a pod with its own users can have no tmpfs, and so no token.
		spec := fmt.Sprintf(`{"spec":{"nodeName":%q,"hostUsers":%t,"automountServiceAccountToken":false}}`, on.name, hostUsers)
		u.kubectl("run", name, "--image", u.smokeImage(), "--overrides", spec, "--", "serve")
		u.kubectl("wait", "--for=condition=Ready", "--timeout=4m", "pod/"+name)
		u.wantIn(u.kubectl("exec", name, "--", "/smoke", "read", "/proc/1/attr/current"), "cri-containerd.apparmor.d (enforce)")
		if users := u.kubectl("exec", name, "--", "/smoke", "read", "/proc/1/uid_map"); strings.HasSuffix(users, "4294967295") != hostUsers {
			u.t.Errorf("pod %s has the users %s", name, users)
		}
		u.kubectl("delete", "pod", name, "--grace-period=600", "--timeout=4m")
	}
}

// outlivesNeedrestart replaces a program that the unit runs, which is what needrestart looks for.
func outlivesNeedrestart(u user, on kubeNode) {
	const conf = "/etc/needrestart/conf.d/leadline.conf"
	before := u.pids(on.machine, "kubelet")
	u.on(on.machine, "cd /var/lib/leadline/bin && cp -p pebble new && mv new pebble")
	// Without the charm's file it would restart the unit.
	u.wantIn(u.on(on.machine, "echo 1\\; >/run/bare.conf; needrestart -c /run/bare.conf -l -r l 2>&1"), "systemctl restart leadline.service")
	said := u.on(on.machine, "test -f "+conf+" && needrestart -l -r a 2>&1")
	u.wantIn(said, "deferred", "leadline.service")
	if now := u.pids(on.machine, "kubelet"); now != before {
		u.t.Errorf("kubelet was %s and is %s:\n%s", before, now, said)
	}
}

// encryptsInItsKernel talks with machines that run wireguard-go.
func encryptsInItsKernel(u user, on kubeNode) {
	const inKernel = "ip -details link show leadline-wg | grep -w wireguard && ! pgrep -f -- --job=[w]ireguard"
	talk := u.converse()
	readable := func(want bool) {
		if _, got := talk.next(); got != want { // An emulated machine may be too slow for some calls.
			u.t.Errorf("the switch can read the calls: %t", got)
		}
	}
	readable(true)
	u.juju("config", "kubernetes-master", "enable-wireguard=true")
	u.waitSettledOn("leadline-wg", "flannel")
	u.on(on.machine, inKernel)
	readable(false)
	u.on(on.machine, "ip link del leadline-wg")
	u.waitOn(on.machine, inKernel)
	readable(false)
	u.works(on, emulated, oracle.Standing()...)

	u.juju("config", "kubernetes-master", "enable-wireguard=false")
	u.waitSettledOn("flannel.1", "leadline-wg")
	readable(true)
	u.on(1, "systemctl stop talk")
	u.kubectl("delete", "pod", "caller", "callee", "--now")
}

func namesItsClock(u user, on kubeNode) {
	u.fault("clock", on.machine)
	u.waitFor("the clock named", emulated, func(status model.Status) error {
		unit, _ := status.Unit(on.unit)
		return contains(unit.Message, nil, "clock")
	})
	u.t.Log(u.status().Units())
	u.must(active(master, worker0)(u.status()))
	u.heal()
	u.waitFor("no word of the clock", emulated, func(status model.Status) error {
		if unit, _ := status.Unit(on.unit); strings.Contains(unit.Message, "clock") {
			return errors.New(unit.String())
		}
		return active()(status)
	})
	u.works(on, emulated, oracle.NewPod)
}

func namesALostModule(u user, on kubeNode) {
	u.fault("module-missing", on.machine)
	u.waitStatus(on.unit, model.Blocked, emulated, "lacks br_netfilter")
	u.heal()
	u.waitFor("all active", emulated, active())
	u.works(on, emulated, oracle.Standing()...)
}

// ontoABond is how MAAS would have the machine's address from its next boot.
const ontoABond = `set -e
	cd /etc/systemd/network
	printf '[NetDev]\nName=bond0\nKind=bond\nMACAddress=%s\n[Bond]\nMode=active-backup\n' $(cat /sys/class/net/eth0/address) >10-bond0.netdev
	printf '[Match]\nName=eth0\n[Network]\nBond=bond0\n' >10-eth0.network
	printf '[Match]\nName=bond0\n[Network]\nAddress=%s\nGateway=%s\nDNS=%s\n' \
		$(ip -4 -brief address show eth0 | awk '{print $3}') ` + lab.SwitchAddress + " " + lab.SwitchAddress + ` >10-bond0.network`

func rebootsWithSwapAndABond(u user, on kubeNode) {
	u.fault("swap-on", on.machine)
	u.on(on.machine, ontoABond)
	u.comesBackFrom("reboot", on)
	u.wantIn(u.on(on.machine, "swapon --show; ip -details link show flannel.1"), "/swap.img", "dev bond0")
}

// comesBackFrom requires that the standing pod's volume still has its data.
func (u user) comesBackFrom(fault string, on kubeNode) {
	u.hooksMayDie = true
	defer u.forbidMessages("cannot reach the kubernetes Service")()
	u.fault(fault, on.machine)
	u.works(on, emulated, oracle.Standing()...)
	u.works(on, emulated, oracle.NewPod)
	u.waitFor("all active", emulated, active())
}

// TestLongEtcdOutlivesAPowerCut cuts the only member's power in the middle of writes.
func TestLongEtcdOutlivesAPowerCut(t *testing.T) {
	c := fresh(t, 0)
	vm := c.addMachineOf(lab.Virtual)
	c.deployCharm("etcd", "etcd", "--to=0")
	c.waitFor("etcd", emulated, active())
	for round := range 2 {
		writing, err := c.lab.Shell(t.Context(), vm, fmt.Sprintf("for n in $(seq 100000); do etcdctl put %d/$n yes >/dev/null && echo $n | tee /root/unsynced-%[1]d-$n; done", round))
		c.must(err)
		pipe, err := writing.StdoutPipe()
		c.must(errors.Join(err, writing.Start()))
		var acknowledged int
		for acknowledged < 20 {
			_, err := fmt.Fscan(pipe, &acknowledged)
			c.must(err)
		}
		c.hooksMayDie = true
		c.fault("power-cut", vm)
		c.must(writing.Process.Kill())
		rest, _ := io.ReadAll(pipe) // What it had printed is still in the pipe.
		_ = writing.Wait()          // It was killed.
		acknowledged += len(strings.Fields(string(rest)))

		c.eventually("every write that was acknowledged", emulated, func() error {
			keys, err := c.tryOn(vm, fmt.Sprintf("etcdctl get --prefix --keys-only %d/", round))
			for n := 1; n <= acknowledged; n++ {
				err = contains(keys+"\n", err, fmt.Sprintf("%d/%d\n", round, n))
			}
			return err
		})
		if kept := c.on(vm, fmt.Sprintf("cat /root/unsynced-%d-%d 2>/dev/null; true", round, acknowledged-1)); kept != "" {
			t.Errorf("the cut lost no unsynced write, and so proves nothing: the file holds %s", kept)
		}
		c.waitFor("etcd", emulated, active())
	}
}

// TestLongLabOnCgroupV2 runs the lab's own test of its machines inside a virtual one. Juju's controller would not start there in time.
func TestLongLabOnCgroupV2(t *testing.T) {
	c := fresh(t, 0)
	vm := c.addMachineOf(lab.Virtual)
	image, err := c.lab.Image(t.Context(), lab.Privileged)
	c.must(err)
	files := t.TempDir()
	c.onHost(suite.checkout, "go", "test", "-c", "-tags=soak", "-vet=off", "-o", files, "./tests/lab")
	c.copyTree(vm, "/root/.cache/leadline/lab", "--directory", filepath.Dir(image), filepath.Base(image))
	c.copyTree(vm, "/root", "--directory", files, "lab.test", "--directory", c.unpackOf(newest, "worker").Dir, "bin", "images")
	c.wantIn(c.on(vm, "modprobe -a br_netfilter overlay; stat -f -c %T /sys/fs/cgroup"), "cgroup2fs")

	inner, err := c.lab.Shell(t.Context(), vm, "./lab.test -test.v -test.timeout=0 -test.run=TestMachinesRunPods -payload=/root")
	c.must(err)
	inner.Stdout, inner.Stderr = t.Output(), t.Output()
	c.must(inner.Run())
}

// copyTree unpacks what tar makes of these arguments in a folder of a machine.
func (c *cluster) copyTree(machine lab.ID, to string, args ...string) {
	c.t.Helper()
	pack := exec.CommandContext(c.t.Context(), "tar", append([]string{"--create", "--numeric-owner"}, args...)...)
	pack.Stderr = os.Stderr
	unpack, err := c.lab.Shell(c.t.Context(), machine, fmt.Sprintf("mkdir -p %s && tar --extract --numeric-owner --directory %[1]s", to))
	c.must(err)
	unpack.Stdin, err = pack.StdoutPipe()
	c.must(errors.Join(err, pack.Start()))
	_, err = capture(unpack, "copying to "+to)
	c.must(errors.Join(err, pack.Wait()))
}
