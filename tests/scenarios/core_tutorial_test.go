//go:build scenario

package scenarios

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"leadline/cmd/juju-leadline/model"
	"leadline/lib/kube"
)

// TestCoreTutorial types the tutorial's commands, between the demo and its end.
func TestCoreTutorial(t *testing.T) {
	c := labCore(t)
	c.cleanup(c.lab.Heal)
	page, err := os.ReadFile(filepath.Join(suite.checkout, "docs", "tutorial.md"))
	c.must(err)
	const listAgents = "pgrep -x leadline-agent"
	agents := c.on(0, listAgents) + c.on(1, listAgents)
	var printed strings.Builder
	for line := range strings.Lines(string(page)) {
		words := strings.Fields(line)
		switch {
		case strings.HasPrefix(line, "watch "):
			c.waitStatus(worker0, model.Blocked, unhurried)
		case !strings.HasPrefix(line, "build/lab ") && !strings.HasPrefix(line, "tar ") || words[1] == "down":
		default:
			cmd := exec.CommandContext(t.Context(), words[0], words[1:]...)
			cmd.Dir = suite.checkout
			out, err := capture(cmd, line)
			// These two exit with 1 when they find a fault.
			if last := words[len(words)-1]; last != "why" && last != "matrix" {
				c.must(err)
			}
			printed.WriteString(out)
		}
	}
	c.wantIn(printed.String(), "overlay-filtered", "4789/udp from kubernetes-worker/0", "partners.reachable", "10250", "3 of 3 units active", "hello-")
	if now := c.on(0, listAgents) + c.on(1, listAgents); now != agents {
		t.Errorf("attaching resources has restarted an agent: processes %q, then %q", agents, now)
	}
	c.heal()
	c.run(worker0, "open-firewall", "undo=true")
	c.juju("config", "kubernetes-master", "--reset", "load-balancer-cidrs,enable-ingress")
	c.attachAddons("")
	c.waitGone("namespace/hello", "namespace/"+kube.IngressNamespace, "namespace/"+kube.PoolNamespace)
}
