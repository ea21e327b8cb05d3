//go:build soak

package lab

import (
	"context"
	"errors"
	"flag"
	"os/exec"
	"strings"
	"testing"
	"time"

	"leadline/lib/base/disk"
)

var payloadDir = flag.String("payload", "", "the `folder` of an unpacked worker's payload")

// startPod has kubelet run one with no cluster, under the settings that the charm gives it on cgroup v2.
const startPod = `set -e
	mkdir -p /etc/pods && cd /opt
	for image in images/pause.tar images/smoke.tar; do tar -xOf $image manifest.json | grep -o 'leadline.local[^"]*'; done >names
	cat >containerd.toml <<-END
	version = 3
	plugins.'io.containerd.cri.v1.images'.pinned_images.sandbox = '$(head -1 names)'
	plugins.'io.containerd.cri.v1.runtime'.restrict_oom_score_adj = true
	plugins.'io.containerd.cri.v1.runtime'.disable_apparmor = true
	plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.runc.options.SystemdCgroup = true
	END
	cat >kubelet.yaml <<-END
	---
	{apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, cgroupDriver: systemd, staticPodPath: /etc/pods,
	  enableServer: false, authentication: {webhook: {enabled: false}}, authorization: {mode: AlwaysAllow}}
	END
	cat >/etc/pods/web.yaml <<-END
	---
	{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {hostNetwork: true, containers: [
	  {name: web, image: "$(tail -1 names)", args: [serve], resources: {limits: {cpu: "1", memory: 64Mi}}}]}}
	END
	systemd-run --quiet -p Delegate=yes --setenv=PATH=/opt/bin:$PATH /opt/bin/containerd --config /opt/containerd.toml
	for image in pause smoke; do
		until bin/ctr --namespace k8s.io images import --local images/$image.tar; do sleep 1; done
	done
	systemd-run --quiet --unit kubelet /opt/bin/kubelet --config /opt/kubelet.yaml`

// TestMachinesRunPods is for a host on which no lab runs and that has cgroup v2. It needs no Juju.
func TestMachinesRunPods(t *testing.T) {
	l, err := Open(t.TempDir(), t.Output())
	if err != nil || *payloadDir == "" || disk.Exists(l.dir) {
		t.Fatalf("it needs root (%v), -payload, and a host with no lab", err)
	}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	traces := func() string {
		said, err := output(exec.CommandContext(t.Context(), "sh", "-c",
			`grep leadline /proc/self/mountinfo; ip netns; find /sys/fs/cgroup /run/systemd/nspawn /var/lib -maxdepth 2 -name 'leadline*' 2>&-; pgrep -l 'nspawn|kubelet|containerd|smoke'; true`))
		must(err)
		return said
	}
	s := new(state)
	must(errors.Join(disk.Write(l.path("ssh-key.pub"), nil, disk.Public), startSwitch(t.Context())))
	machines, err := l.create(t.Context(), s, Privileged, 0)
	must(err)
	shell := func(ctx context.Context, script string) (string, error) {
		cmd, err := l.enter(ctx, machines[0], "bash", "-c", script)
		if err != nil {
			return "", err
		}
		return output(cmd)
	}
	must(run(t.Context(), "", "cp", "--recursive", *payloadDir+"/bin", *payloadDir+"/images", machines[0].path("root/opt")))
	_, err = shell(t.Context(), FitForKubelet+"\n"+startPod)
	must(err)
	var said string
	if err := retry(t.Context(), 10*time.Minute, func(ctx context.Context) (err error) {
		said, err = shell(ctx, "sleep 2; curl -fsS localhost:8080 && cat /sys/fs/cgroup$(cut -d: -f3 /proc/$(pgrep -x smoke)/cgroup)/memory.max")
		return err
	}); err != nil || !strings.HasSuffix(said, "67108864\n") {
		log, _ := shell(t.Context(), "journalctl --lines=40")
		t.Errorf("want an answer from a pod with 64 MiB, got %q (%v):\n%s", said, err, log)
	}

	if traces() == "" {
		t.Error("a lab that runs shows no trace")
	}
	must(l.Down(t.Context()))
	if left := traces(); left != "" {
		t.Errorf("the lab has left:\n%s", left)
	}
}
