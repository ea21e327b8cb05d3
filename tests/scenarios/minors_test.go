//go:build scenario

package scenarios

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"leadline/cmd/juju-leadline/model"
	"leadline/lib/base/disk"
)

// callWeb calls the Service until the function that it returns, which requires that every call was answered.
func (c *cluster) callWeb() (stop func()) {
	var calls int
	var failures []error
	end := c.steadily(func(ctx context.Context) {
		if err := c.askWeb(ctx); err != nil && ctx.Err() == nil {
			failures = append(failures, fmt.Errorf("at %s: %w", time.Now().Format(time.TimeOnly), err))
		}
		calls++
	})
	return func() {
		end()
		if c.t.Logf("the Service was called %d times", calls); len(failures) > 0 {
			c.t.Errorf("the Service did not answer:\n%v", errors.Join(failures...))
		}
	}
}

// waitRefusal waits until pre-upgrade-check names these obstacles, and requires that nothing overrides them.
func (c *cluster) waitRefusal(parts ...string) {
	c.t.Helper()
	c.eventually(fmt.Sprintf("the obstacles %q", parts), unhurried, func() error {
		result, _ := c.tryRun(master, "pre-upgrade-check") // It fails, and has results all the same.
		return contains(result.Values["obstacles"], nil, parts...)
	})
	c.wantIn(c.runFails(master, "upgrade-cluster", "force=true"), parts...)
}

func (c *cluster) waitNothingInTheWay() {
	c.t.Helper()
	c.eventually("nothing in the way", unhurried, func() error {
		_, err := c.tryRun(master, "pre-upgrade-check")
		return errors.Join(err, c.askWeb(c.t.Context()))
	})
}

// TestLongUpgradeToTheNewest goes there from conda-forge's last release, one minor release at a time.
func TestLongUpgradeToTheNewest(t *testing.T) {
	c := fresh(t, 3)
	c.deployRelease("", "1,2")
	c.waitActive()
	c.waitStatus(master, model.Active, unhurried, "Kubernetes 1.34 is past its end of life")
	c.keepSecret()
	c.apply(fmt.Sprintf(webManifest, c.smokeImage()))
	c.kubectl("rollout", "status", "deployment/web", "--timeout=2m")
	c.eventually("the Service", unhurried, func() error { return c.askWeb(t.Context()) })

	stop := c.callWeb()
	for _, series := range []string{"1.35", "1.36", newest} {
		c.juju("attach-resource", "kubernetes-master", payloadOf(series, "master"))
		c.juju("attach-resource", "kubernetes-worker", payloadOf(series, "worker"))
		for _, unit := range nodeUnits() {
			c.waitStatus(unit, model.Active, unhurried, "upgrade ready: payload "+series)
		}
		switch series {
		case "1.35":
			refusesWhatTheNextLacks(c)
		case newest:
			c.juju("config", "kubernetes-worker", "kubelet-extra-config={failCgroupV1: false, "+newerField+"}")
			c.waitStatus(worker0, model.Blocked, unhurried, "kubelet-extra-config: kubelet rejects it: unrecognized feature gate: DefaultPodSysctls")
			c.juju("config", "kubernetes-worker", onCgroupV1)
		}
		c.waitNothingInTheWay()
		c.run(master, "upgrade-cluster")
		c.waitFor("Kubernetes "+series, 2*settleLimit, allOf(active(), func(status model.Status) (err error) {
			for _, name := range nodeUnits() {
				unit, _ := status.Unit(name)
				err = contains(unit.Version, err, series+".")
			}
			return err
		}))
		c.waitActive()
	}
	stop()
	c.wantSecret()

	c.juju("config", "kubernetes-worker", "kubelet-extra-config={failCgroupV1: false, "+newerField+"}")
	field, _, _ := strings.Cut(newerField, ":")
	c.eventually("kubelet with the newer field", unhurried, func() error {
		config, err := c.tryKubectl("get", "--raw", "/api/v1/nodes/machine-1/proxy/configz")
		return contains(config, err, field)
	})
	c.waitActive()
	c.smokeTest()
}

// newerField is one of kubelet's that only the newest release has.
const newerField = `defaultPodSysctls: {kernel.shmall: "1048576"}, featureGates: {DefaultPodSysctls: true}`

// refusesWhatTheNextLacks sets what 1.34 takes and 1.35 does not, and takes it back.
func refusesWhatTheNextLacks(c *cluster) {
	c.juju("config", "kubernetes-master", "api-extra-args=feature-gates=PodIndexLabel=true")
	c.juju("config", "kubernetes-worker", "kubelet-extra-args=pod-infra-container-image=pause")
	c.waitArgs(0, "kube-apiserver", "PodIndexLabel")
	c.waitActive()
	server := c.pids(0, "kube-apiserver")
	c.waitRefusal(master+": in 1.35", "kube-apiserver rejects api-extra-args", "PodIndexLabel", worker0+": in 1.35", "unknown flag: --pod-infra-container-image")
	if !disk.Exists("/sys/fs/cgroup/cgroup.controllers") {
		c.juju("config", "kubernetes-worker", "--reset", "kubelet-extra-config")
		c.waitRefusal(workerUnit(1)+": Kubernetes 1.35", "refuses this machine's cgroup v1")
	}
	if now := c.pids(0, "kube-apiserver"); now != server {
		c.t.Errorf("the API server was %s and is %s", server, now)
	}
	c.juju("config", "kubernetes-master", "--reset", "api-extra-args")
	c.juju("config", "kubernetes-worker", "kubelet-extra-args=", onCgroupV1)
	c.waitReplaced(0, "kube-apiserver", server)
	c.waitActive()
}
