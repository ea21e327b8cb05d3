//go:build soak

package master

import (
	"testing"

	"leadline/tests/property"
)

func TestSoakModelSeeds(t *testing.T) {
	property.Seeds(t, property.Charms{Master: property.MasterCharm(Charm)}, property.SoakSeeds)
}
