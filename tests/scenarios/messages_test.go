//go:build scenario

package scenarios

import (
	"context"
	"strings"

	"leadline/lib/base/loop"
)

// forbidMessages fails the scenario if a status has one of these parts, until the function that it returns is called.
func (c *cluster) forbidMessages(parts ...string) (stop func()) {
	c.t.Helper()
	client, err := suite.site.Connect(c.t.Context())
	c.must(err)
	told := map[string]bool{}
	end := c.steadily(func(ctx context.Context) {
		status, _ := client.Status(ctx) // The scenario's own waits tell of a controller that fails.
		for _, unit := range status.Units() {
			for _, part := range parts {
				if strings.Contains(unit.Message, part) && !told[unit.String()] {
					told[unit.String()] = true
					c.t.Errorf("no status should say %q: %s", part, unit)
				}
			}
		}
		loop.Sleep(ctx, pollInterval)
	})
	return func() { end(); _ = client.Close() }
}
