//go:build scenario

// Package scenarios tests the built charms on the lab, with real Juju, real
// Kubernetes and real packets. Scenarios share the one lab, so none is parallel.
package scenarios

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"leadline/tests/lab"
)

// suite is what outlasts a single scenario.
var suite struct {
	site site
	// lab is the site, or nil if that is someone's own model.
	lab *lab.Lab
	// checkout is where commands run, so that paths read as they do in the README.
	checkout string
	// deployed names the shared cluster that the lab now holds, if any.
	deployed string
}

// TestMain leaves the lab up, to be looked at and to start the next run sooner.
func TestMain(m *testing.M) {
	own := flag.String("model", "", "an empty `model` of your own controller, to use in place of the lab")
	flag.Parse()
	if err := openSite(*own); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	m.Run()
}

func openSite(model string) (err error) {
	if suite.checkout, err = filepath.Abs("../.."); err != nil {
		return err
	}
	build := filepath.Join(suite.checkout, "build")
	if model != "" {
		suite.site, err = openOwnModel(context.Background(), model, build)
		return err
	}
	if suite.lab, err = lab.Open(build, os.Stderr); err != nil {
		return err
	}
	suite.site = suite.lab
	return suite.lab.CheckHost()
}

// needLab skips a scenario that uses the lab's faults, switch or addresses.
func needLab(t testing.TB) {
	t.Helper()
	if suite.lab == nil {
		t.Skip("it needs the lab")
	}
}

// fresh resets the lab to an empty model with this many machines.
func fresh(t testing.TB, machines int) *cluster {
	t.Helper()
	needLab(t)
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
	if own, ok := suite.site.(*ownModel); ok && suite.deployed == "" {
		own.deploy(attach(t))
	}
	return shared(t, "core", 2, func(c *cluster) { c.deploy("kubernetes-core") })
}

// labCore is core for a scenario that runs only on the lab.
func labCore(t testing.TB) *cluster {
	t.Helper()
	needLab(t)
	return core(t)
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
