package worker_test

import (
	"testing"

	"leadline/charms/worker"
	"leadline/tests/property"
)

func TestModelSeeds(t *testing.T) { property.Seeds(t, property.Charms{Worker: worker.Charm}, 3) }

func TestModelMishaps(t *testing.T) { property.Mishaps(t, property.Charms{Worker: worker.Charm}) }
