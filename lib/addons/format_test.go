package addons

import (
	"testing"

	"leadline/lib/base/stored/storedtest"
)

func TestFormat1StillOpens(t *testing.T) {
	storedtest.Open[inventory](t, "inventory")
}
