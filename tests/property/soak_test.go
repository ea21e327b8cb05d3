//go:build soak

package property

import "testing"

// soakSeeds take about 2.5 hours of processor time, and so come in two parts.
const soakSeeds = 2800

func TestSoakSeeds(t *testing.T) { playSeeds(t, 0, soakSeeds/2) }

func TestSoakMoreSeeds(t *testing.T) { playSeeds(t, soakSeeds/2, soakSeeds) }

func TestSoakRotationSeeds(t *testing.T) { rotateSeeds(t, soakSeeds/20) }
