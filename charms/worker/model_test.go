package worker

import (
	"testing"

	"leadline/tests/property"
)

func TestModelSeeds(t *testing.T) { property.Seeds(t, property.Charms{Worker: Charm}, 3) }

func TestModelMishaps(t *testing.T) { property.Mishaps(t, property.Charms{Worker: Charm}) }
