//go:build scenario && soak

package scenarios

import (
	"context"
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"

	"leadline/cmd/juju-leadline/model"
	"leadline/lib/base/loop"
)

var focus = flag.String("focus", "", "run only the conformance tests that match this `pattern`")

func (c *cluster) conformanceTool(path string) string {
	return c.lab.Built("tools", "conformance", path)
}

// TestConformance runs Kubernetes' own tests on a master and two workers. Their reports go to build/conformance.
func TestConformance(t *testing.T) {
	runKubernetesTests(t, "conformance", "--procs=10", "--label-filter=Conformance")
}

// TestConformanceOfPolicies runs those of NetworkPolicy, which are no part of conformance. The lab's kernel has no SCTP.
func TestConformanceOfPolicies(t *testing.T) {
	runKubernetesTests(t, "conformance-of-policies", "--procs=2", "--label-filter=Feature: containsAny NetworkPolicy && !(Feature: containsAny SCTPConnectivity)")
}

func runKubernetesTests(t *testing.T, folder string, selection ...string) {
	c := orReused(t, func(t testing.TB) *cluster {
		c := fresh(t, 3)
		c.deployRelease(newest, "1,2")
		c.juju("config", "kubernetes-master", fmt.Sprintf("registries={%q: {http: true}}", registryHost))
		return c
	})
	repositories := c.serveTestImages()
	c.waitActive()
	kubeconfig, err := c.lab.Kubeconfig(t.Context())
	c.must(err)
	reports := c.lab.Built(folder)
	c.must(os.RemoveAll(reports))

	defer c.requireActive()()
	tests := c.lab.Command(t.Context(), "env", slices.Concat([]string{repositories, c.conformanceTool("bin/ginkgo")}, selection, []string{
		"--timeout=6h", "--no-color", "--silence-skips", "--focus=" + *focus, "--fail-on-empty", c.conformanceTool("bin/e2e.test"), "--",
		"--provider=skeleton", "--kubeconfig=" + kubeconfig, "--kubectl-path=" + c.conformanceTool("bin/kubectl"), "--report-dir=" + reports,
	})...)
	tests.Stdout, tests.Stderr = t.Output(), t.Output()
	c.must(tests.Run())
}

// requireActive fails the scenario if a unit is anything else, until the function that it returns is called.
func (c *cluster) requireActive() (stop func()) {
	client, err := suite.site.Connect(c.t.Context())
	c.must(err)
	told := map[string]bool{}
	end := c.steadily(func(ctx context.Context) {
		for status, err := range client.Watch(ctx) {
			if err != nil && ctx.Err() == nil {
				c.t.Errorf("cannot watch the units: %v", err)
				loop.Sleep(ctx, unhurried)
			}
			for _, unit := range status.Units() {
				if unit.State != model.Active && !told[unit.String()] {
					told[unit.String()] = true
					c.t.Errorf("at %s: %s", unit.Since, unit)
				}
			}
		}
	})
	return func() { end(); _ = client.Close() }
}
