//go:build soak

package property

import "testing"

// soakSeeds take about 2.5 hours of processor time.
const soakSeeds = 2800

func TestSoakSeeds(t *testing.T) { playSeeds(t, soakSeeds) }

func TestSoakRotationSeeds(t *testing.T) { rotateSeeds(t, soakSeeds/20) }
