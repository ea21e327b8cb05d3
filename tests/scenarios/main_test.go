//go:build scenario

// Package scenarios tests the built charms on the lab, with real Juju, real
// Kubernetes and real packets. Scenarios share the one lab, so none is parallel.
package scenarios

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"leadline/tests/lab"
)

// suite is what outlasts a single scenario.
var suite struct {
	lab *lab.Lab
	// checkout is where commands run, so that paths read as they do in the README.
	checkout string
	// deployed names the shared cluster that the lab now holds, if any.
	deployed string
}

// TestMain leaves the lab up, to be looked at and to start the next run sooner.
func TestMain(m *testing.M) {
	if err := openLab(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	m.Run()
}

func openLab() (err error) {
	if suite.checkout, err = filepath.Abs("../.."); err != nil {
		return err
	}
	if suite.lab, err = lab.Open(filepath.Join(suite.checkout, "build"), os.Stderr); err != nil {
		return err
	}
	return suite.lab.CheckHost()
}

// fresh resets the lab to an empty model with this many machines.
func fresh(t testing.TB, machines int) *cluster {
	t.Helper()
	suite.deployed = ""
	if err := suite.lab.Up(t.Context(), machines); err != nil {
		t.Fatal(err)
	}
	return attach(t)
}

// shared returns the cluster of this name with all units active. It is built
// by deploy, on fresh machines, unless the last scenario left it in the lab.
// A scenario must leave it as it found it, or call spoil; one that fails spoils it.
func shared(t testing.TB, name string, machines int, deploy func(*cluster)) *cluster {
	t.Helper()
	var c *cluster
	if suite.deployed == name {
		c = attach(t)
	} else {
		c = fresh(t, machines)
		deploy(c)
	}
	suite.deployed = ""
	c.waitActive()
	suite.deployed = name
	return c
}

// core is the shared cluster of bundles/kubernetes-core.yaml.
func core(t testing.TB) *cluster {
	t.Helper()
	return shared(t, "core", 2, func(c *cluster) { c.deploy("kubernetes-core") })
}

// cleanup runs undo when the scenario ends, after the report of a failure has seen the damage.
func (c *cluster) cleanup(undo func(context.Context) error) {
	c.t.Cleanup(func() {
		c.reportFailure()
		ctx, cancel := context.WithTimeout(context.Background(), commandLimit)
		defer cancel()
		if err := undo(ctx); err != nil {
			c.spoil()
			c.t.Error(err)
		}
	})
}

// spoil says that the cluster is no longer fit to be shared.
func (*cluster) spoil() {
	suite.deployed = ""
}
