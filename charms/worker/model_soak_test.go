//go:build soak

package worker

import (
	"testing"

	"leadline/tests/property"
)

func TestSoakModelSeeds(t *testing.T) {
	property.Seeds(t, property.Charms{Worker: Charm}, property.SoakSeeds)
}
