//go:build soak

package property

import "testing"

// soakSeeds take about 2.5 hours of processor time.
const soakSeeds = 5000

func TestSoakSeeds(t *testing.T) { playSeeds(t, soakSeeds) }
