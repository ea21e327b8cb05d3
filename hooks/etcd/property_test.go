package main

import (
	"testing"

	"leadline/tests/property"
)

func TestSeeds(t *testing.T) { property.Seeds(t, property.Charms{Etcd: charm}, 3000) }
