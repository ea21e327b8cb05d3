//go:build scenario

package scenarios

import (
	"testing"
	"time"

	"leadline/cmd/juju-leadline/model"
)

// TestLongDoorMasterMovesAndGoes ends its cluster.
func TestLongDoorMasterMovesAndGoes(t *testing.T) {
	c := door(t)
	c.spoil()
	c.wantIn(c.runFails(master, "pause"), "no other master's API is ready")
	c.powerOff(0)
	c.powerOnAt(0, "10.77.0.99")
	c.waitFor("the master at its new address", settleLimit, func(model.Status) error {
		result, err := c.tryRun(master, "get-kubeconfig")
		return contains(result.Values["kubeconfig"], err, "server: https://10.77.0.99:6443")
	})
	c.waitStatus(master, model.Active, settleLimit, "2 of 2 workers ready")
	c.wantIn(c.kubectl("--namespace=kube-system", "get", "poddisruptionbudgets"), "coredns")

	c.juju("remove-unit", "--no-prompt", master)
	c.waitFor("the only master's removal", time.Minute, unitGone(master))
}
