//go:build scenario

package scenarios

import (
	"context"
	"fmt"
	"strings"
	"time"

	"leadline/tests/lab"
)

const reportLines = 30

// reportFailure prints, once, what someone would ask for first about a failed scenario.
func (c *cluster) reportFailure() {
	if !c.t.Failed() || c.reported {
		return
	}
	c.reported = true
	c.spoil()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	status, err := c.tryStatus(ctx)
	if err != nil {
		c.t.Log(err)
		return
	}
	table, err := c.tryExec("", "juju", "status", "--relations")
	c.section("juju status", table, err)

	occupied := map[string]bool{}
	for _, unit := range status.Units() {
		occupied[unit.Machine] = true
		lines, err := c.client.Log(ctx, reportLines, unit.Name)
		c.section("juju debug-log of "+unit.String(), lines, err)
	}
	for _, machine := range status.Machines {
		if id, err := lab.ParseID(machine.ID); err == nil && occupied[machine.ID] {
			journal, err := c.tryOn(id, fmt.Sprintf("journalctl --unit leadline --no-pager --lines %d | cut -c -400", reportLines))
			c.section("journal of machine "+machine.ID, journal, err)
		}
	}
}

func (c *cluster) section(title, text string, err error) {
	if err != nil {
		text = err.Error()
	}
	fmt.Fprintf(c.t.Output(), "\n=== %s\n%s\n", title, strings.TrimSpace(text))
}
