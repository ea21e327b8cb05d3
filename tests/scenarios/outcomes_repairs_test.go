//go:build scenario

package scenarios

import (
	"fmt"
	"regexp"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"leadline/cmd/juju-leadline/model"
)

// loseCNIFile deletes the charm's own file, and waits until the charm has put it back.
func (c *cluster) loseCNIFile(on kubeNode) {
	c.t.Helper()
	c.fault("cni-file-deleted", on.machine)
	c.eventually("the file back", promised, func() error {
		_, err := c.tryOn(on.machine, "ls /etc/cni/net.d/10-leadline.conflist")
		return err
	})
}

// repairsMetric sums the agent's counters of all kinds.
func (c *cluster) repairsMetric(on kubeNode) (total float64, err error) {
	metrics, err := c.tryOn(on.machine, "curl --silent --show-error --fail http://127.0.0.1:10261/metrics")
	for _, match := range regexp.MustCompile(`(?m)^leadline_repairs_total\{[^}]*kind="[^"]+"[^}]*\} (\S+)`).FindAllStringSubmatch(metrics, -1) {
		total += c.numbersIn(match[1])[0]
	}
	return total, err
}

func TestLongRepairsAreTold(t *testing.T) {
	t.Run("event and metric", func(t *testing.T) {
		c := workers(t)
		on := c.nodeOf(workerUnit(1))
		// The agent serves metrics only while a collector is related.
		const collector = "{name: collector, summary: s, description: d, subordinate: true, requires: {cos-agent: {interface: cos_agent, scope: container}}}"
		c.juju("deploy", c.shellCharm(collector, "status-set active"), "--base", "ubuntu@22.04")
		defer func() {
			c.juju("remove-application", "--no-prompt", "collector")
			c.waitFor("the collector gone", unhurried, applicationGone("collector"))
		}()
		c.juju("integrate", "collector", "kubernetes-worker")
		var counted float64
		c.eventually("the metrics", unhurried, func() (err error) {
			counted, err = c.repairsMetric(on)
			return err
		})
		events := c.clientset().CoreV1().Events(metav1.NamespaceDefault)
		told, err := repairsOf(t.Context(), events, on.name)
		c.must(err)

		c.loseCNIFile(on)
		c.eventually("an Event", promised, func() error {
			now, err := repairsOf(t.Context(), events, on.name)
			return rose(told, now, err)
		})
		c.eventually("the metric", promised, func() error {
			now, err := c.repairsMetric(on)
			return rose(counted, now, err)
		})
	})

	t.Run("recurring", func(t *testing.T) {
		c := workers(t)
		on := c.nodeOf(workerUnit(2))
		for range 3 {
			c.loseCNIFile(on)
			c.waitFor("no block yet", promised, active(on.unit))
		}
		c.loseCNIFile(on)
		c.waitStatus(on.unit, model.Blocked, promised, "keeps")
		c.waitFor("the block gone after a quiet time", 3*promised, active(on.unit))
	})
}

func rose[N int | float64](before, now N, err error) error {
	if err == nil && now <= before {
		return fmt.Errorf("it was %v and is %v", before, now)
	}
	return err
}
