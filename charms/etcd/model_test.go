package etcd

import (
	"testing"

	"leadline/tests/property"
)

func TestModelSeeds(t *testing.T) { property.Seeds(t, property.Charms{Etcd: Charm}, 3) }

func TestModelMishaps(t *testing.T) { property.Mishaps(t, property.Charms{Etcd: Charm}) }
