package supervisor

import (
	"testing"

	"leadline/lib/base/stored/storedtest"
)

func TestFormat1StillOpens(t *testing.T) {
	storedtest.Open[record](t, "service")
}
