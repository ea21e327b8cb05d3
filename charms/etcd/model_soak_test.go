//go:build soak

package main

import (
	"testing"

	"leadline/tests/property"
)

func TestSoakModelSeeds(t *testing.T) {
	property.Seeds(t, property.Charms{Etcd: charm}, property.SoakSeeds)
}
