package unit

import (
	"testing"

	"leadline/lib/base/stored/storedtest"
)

func TestFormat1StillOpens(t *testing.T) {
	storedtest.Open[[]complaint](t, "complaints")
	storedtest.Open[reply](t, "testimony")
}
