package rolling

import (
	"testing"

	"leadline/lib/base/stored/storedtest"
)

func TestFormat1StillOpens(t *testing.T) {
	storedtest.Open[request](t, "restart-request")
	storedtest.Open[grant](t, "restart-grant")
}
