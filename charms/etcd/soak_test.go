//go:build soak

package main

import "testing"

func TestSoakAnyOrderConverges(t *testing.T) { converge(t, 1000) }
