//go:build scenario

package scenarios

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	kubeletv1beta1 "k8s.io/kubelet/config/v1beta1"

	"leadline/cmd/juju-leadline/model"
	"leadline/lib/kube"
	"leadline/lib/node"
	"leadline/tests/lab"
)

const openPolicy = "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: idle}, spec: {podSelector: {matchLabels: {no-such: pod}}}}"

func TestCoreHidesPodsFromOtherNodes(t *testing.T) {
	c := core(t)
	c.apply(`{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: idle}, spec: {podSelector: {matchLabels: {no-such: pod}},
		ingress: [{from: [{namespaceSelector: {}, podSelector: {matchLabels: {k8s-app: kube-dns}}}]}]}}`)
	api := c.served(0, kube.APIPort) + "/api/v1/"
	for path, want := range map[string]string{"pods": "403", "namespaces/kube-system/pods": "403", "pods?fieldSelector=spec.nodeName=" + c.nodeOn(1): "200"} {
		if got := c.on(1, asWorker+"-o /dev/null "+api+path); got != want {
			t.Errorf("a worker's list of %s is answered with %s, want %s", path, got, want)
		}
	}
	c.eventually("the directory", unhurried, func() error {
		directory, err := c.tryOn(1, asWorker+api+"namespaces/"+kube.DirectoryNamespace+"/configmaps")
		if strings.Contains(directory, "image") || strings.Contains(directory, "metrics-server") {
			t.Fatalf("the directory tells too much: %s", directory)
		}
		return contains(directory, err, "complete", "kube-dns")
	})
}

func TestCoreKeepsPodsOffANodeThatCannotEnforcePolicy(t *testing.T) {
	c := labCore(t)
	tainted := func(n *corev1.Node) bool {
		return slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool {
			return t.Key == node.UnprotectedTaint && t.Effect == corev1.TaintEffectNoSchedule
		})
	}
	c.fault("kernel-physdev")
	c.apply(openPolicy)
	c.waitNode("machine-1", "is tainted", tainted)
	c.apply(fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: late}, spec: {containers: [{name: c, image: %q, args: [serve]}]}}", c.smokeImage()))
	c.kubectl("wait", "--for=condition=PodScheduled=False", "pod/late")
	open := func(n *corev1.Node) bool { return !tainted(n) }
	c.configure("kubernetes-worker", "ignore-checks=policy-not-enforced")
	c.waitNode("machine-1", "is open on request", open)
	c.kubectl("wait", "--for=condition=Ready", "pod/late")
	c.juju("config", "kubernetes-worker", "--reset", "ignore-checks")
	c.waitNode("machine-1", "is tainted again", tainted)
	c.heal()
	c.waitNode("machine-1", "is open again", open)
	c.waitActive()
}

func TestCoreProtectsTheSystem(t *testing.T) {
	c := labCore(t)
	c.servePod("limited", "machine-1")
	for machine := range lab.ID(2) {
		n, err := c.tryNode(c.nodeOn(machine))
		c.must(err)
		has, gives := n.Status.Capacity, n.Status.Allocatable
		if has.Cpu().MilliValue()-gives.Cpu().MilliValue() < 60 || has.Memory().Value()-gives.Memory().Value() < 256<<20 {
			t.Errorf("%s gives pods %s and %s of %s and %s", n.Name, gives.Cpu(), gives.Memory(), has.Cpu(), has.Memory())
		}
		c.wantIn(c.on(machine, "systemd-inhibit --list --no-pager"), "kubelet", "delay")
	}
	uid := c.kubectl("get", "pod/limited", "--output=jsonpath={.metadata.uid}")
	limit := c.on(1, "find /sys/fs/cgroup/ -path '*pod"+strings.ReplaceAll(uid, "-", "?")+"*' -type d -prune -exec cat {}/pids.max ';' 2>/dev/null || true")
	if want := c.kubeletConfig(1, "worker").PodPidsLimit; want == nil || limit != fmt.Sprint(*want) {
		t.Errorf("a pod may have %q processes, which is not kubelet's limit", limit)
	}

	// The machines share a kernel, whose settings they may not write. This one gets a file of its own.
	const instances = "/proc/sys/fs/inotify/max_user_instances"
	c.on(1, "test ! -w "+instances+" && echo 128 >/run/instances && mount --bind /run/instances "+instances)
	c.cleanup(func(context.Context) error {
		_, err := c.tryOn(1, "umount --lazy "+instances)
		return err
	})
	c.eventually("more inotify instances", unhurried, func() error {
		now, err := c.tryOn(1, "cat "+instances)
		return contains(now, err, "8192")
	})
}

func (c *cluster) kubeletConfig(machine lab.ID, role string) (config kubeletv1beta1.KubeletConfiguration) {
	c.t.Helper()
	c.must(json.Unmarshal([]byte(c.on(machine, "cat /etc/leadline/"+role+"/kubelet.json")), &config))
	return config
}

// TestLongReservationWaitsForRoom fills a node that reserves nothing, as an earlier charm's does.
func TestLongReservationWaitsForRoom(t *testing.T) {
	c := labCore(t)
	reserves := func(want bool) func(*corev1.Node) bool {
		return func(n *corev1.Node) bool { return want != n.Status.Allocatable.Cpu().Equal(*n.Status.Capacity.Cpu()) }
	}
	c.configure("kubernetes-worker", "kubelet-extra-config=systemReserved: {pid: '1000'}")
	c.waitNode("machine-1", "reserves nothing", reserves(false))
	n, err := c.tryNode("machine-1")
	c.must(err)
	free := n.Status.Allocatable.Cpu().MilliValue()
	for _, request := range strings.Fields(c.kubectl("get", "pods", "-A", "--field-selector=spec.nodeName=machine-1", "--output=jsonpath={..spec.containers[*].resources.requests.cpu}")) {
		free -= new(resource.MustParse(request)).MilliValue()
	}
	c.apply(fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: greedy}, spec: {nodeName: machine-1, containers: [{name: c, image: %q, args: [serve], resources: {requests: {cpu: %dm}}}]}}",
		c.smokeImage(), free))
	c.kubectl("wait", "--for=condition=Ready", "--timeout=2m", "pod/greedy")

	c.juju("config", "kubernetes-worker", "--reset", "kubelet-extra-config")
	c.waitStatus(worker0, model.Active, unhurried, "pods leave no room to reserve")
	c.waitNode("machine-1", "reserves memory", func(now *corev1.Node) bool {
		return now.Status.Allocatable.Memory().Cmp(*n.Status.Allocatable.Memory()) < 0
	})
	c.kubectl("exec", "greedy", "--", "/smoke", "get", "http://127.0.0.1:8080")
	if state := c.kubectl("get", "pod/greedy", "--output=jsonpath={.status.phase} {.status.containerStatuses[0].restartCount}"); state != "Running 0" {
		t.Errorf("the pod and its restarts are %q", state)
	}
	c.kubectl("delete", "pod/greedy")
	c.updateStatus(worker0)
	c.waitNode("machine-1", "reserves its share", reserves(true))
	c.waitActive()
}

// farewellManifest is a pod that leaves a word on its machine when it is asked to stop.
const farewellManifest = `apiVersion: apps/v1
kind: DaemonSet
metadata: {name: farewell}
spec:
  selector: {matchLabels: {app: farewell}}
  template:
    metadata: {labels: {app: farewell}}
    spec:
      securityContext: {runAsUser: 0}
      volumes: [{name: data, hostPath: {path: /var/lib/farewell, type: DirectoryOrCreate}}]
      containers:
      - {name: c, image: %q, args: [serve], volumeMounts: [{name: data, mountPath: /data}], lifecycle: {preStop: {exec: {command: [/smoke, write, /data/word, goodbye]}}}}
`

func TestLongShutdownStopsPodsAndBootRestoresPolicy(t *testing.T) {
	c := labCore(t)
	c.apply(openPolicy)
	c.apply(fmt.Sprintf(farewellManifest, c.smokeImage()))
	c.kubectl("rollout", "status", "daemonset/farewell", "--timeout=2m")
	c.hooksMayDie = true
	_, _ = c.tryOn(1, "systemctl poweroff") // The shell may not outlast it.
	c.eventually("the machine's end", unhurried, func() error {
		if _, off := c.lab.Shell(t.Context(), 1, "true"); off == nil {
			return errors.New("it is on")
		}
		return nil
	})
	c.powerOff(1)
	c.powerOn(1)
	c.wantIn(c.on(1, "cat /var/lib/farewell/word"), "goodbye")
	c.waitActive()

	// After a power cut kubelet starts the pods that it had, and the API still shows their old addresses.
	c.apply(sealedNamespace)
	c.apply(c.eagerPod("sealed", "sealed", "OnFailure", c.servePod("target", "machine-0")))
	waitForTry := func(since time.Time) {
		c.eventually("the sealed pod's try", unhurried, func() error {
			if ended := c.lastTry("sealed"); !ended.StartedAt.After(since) {
				return fmt.Errorf("its last began at %s", ended.StartedAt)
			}
			return nil
		})
	}
	waitForTry(time.Time{})
	c.powerOff(1)
	boot := time.Now()
	c.powerOn(1)
	waitForTry(boot)
	c.waitActive()
}

// TestCoreMeetsTheCISBenchmark makes the automated checks of its sections 1 and 4 on what really runs.
func TestCoreMeetsTheCISBenchmark(t *testing.T) {
	c := core(t)
	// A flag that ends in "=" must be set, and one after "!" must not be.
	for program, flags := range map[string]string{
		"kube-apiserver": `!token-auth-file kubelet-client-certificate= kubelet-client-key= kubelet-certificate-authority= authorization-config=
			enable-admission-plugins=NodeRestriction !disable-admission-plugins profiling=false audit-log-path= audit-log-maxage=30 audit-log-maxbackup=10
			audit-log-maxsize=100 !service-account-lookup service-account-key-file= etcd-certfile= etcd-keyfile= etcd-cafile= tls-cert-file= tls-private-key-file=
			client-ca-file= service-account-extend-token-expiration=false`,
		"kube-controller-manager": "profiling=false use-service-account-credentials=true service-account-private-key-file= root-ca-file= !feature-gates bind-address=127.0.0.1",
		"kube-scheduler":          "profiling=false bind-address=127.0.0.1",
		"kubelet":                 "!anonymous-auth !authorization-mode !make-iptables-util-chains !rotate-certificates",
	} {
		line, err := c.commandLine(0, program)
		c.must(err)
		for flag := range strings.FieldsSeq(flags) {
			flag, unwanted := strings.CutPrefix(flag, "!")
			if strings.Contains(line, "\n--"+flag) == unwanted {
				t.Errorf("%s: --%s must be set: %t", program, flag, !unwanted)
			}
		}
	}
	for machine, role := range []string{"master", "worker"} {
		machine, folder := lab.ID(machine), "/etc/leadline/"+role
		private := fmt.Sprintf("/etc/systemd/system/leadline.service /var/lib/pebble/default/layers/* %[1]s/*.kubeconfig %[1]s/kubelet.json %[1]s/pki/*.key", folder)
		if open := c.on(machine, "find "+private+" -perm /177 -ls; find "+private+" "+folder+" '(' ! -user root -o ! -group root -o -perm /022 ')' -ls"); open != "" {
			t.Errorf("machine %s has files that are too open:\n%s", machine, open)
		}
		kubelet := c.kubeletConfig(machine, role)
		if *kubelet.Authentication.Anonymous.Enabled || kubelet.Authorization.Mode != kubeletv1beta1.KubeletAuthorizationModeWebhook ||
			kubelet.Authentication.X509.ClientCAFile == "" || kubelet.ReadOnlyPort != 0 || kubelet.MakeIPTablesUtilChains != nil {
			t.Errorf("machine %s: kubelet has %+v", machine, kubelet)
		}
		c.wantIn(c.on(machine, "ss -Hltn sport = :10249"), "127.0.0.1:10249")
	}
}
