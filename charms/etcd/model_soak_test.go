//go:build soak

package etcd

import (
	"testing"

	"leadline/tests/property"
)

func TestSoakModelSeeds(t *testing.T) {
	property.Seeds(t, property.Charms{Etcd: Charm}, property.SoakSeeds)
}
