//go:build soak

package worker_test

import (
	"testing"

	"leadline/charms/worker"
	"leadline/tests/property"
)

func TestSoakModelSeeds(t *testing.T) {
	property.Seeds(t, property.Charms{Worker: worker.Charm}, property.SoakSeeds)
}
