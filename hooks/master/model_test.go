package main

import (
	"testing"

	"leadline/tests/property"
)

func TestModelSeeds(t *testing.T) { property.Seeds(t, property.Charms{Master: charm}, 2) }

func TestModelMishaps(t *testing.T) { property.Mishaps(t, property.Charms{Master: charm}) }
