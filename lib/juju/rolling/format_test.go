package rolling

import (
	"testing"

	"leadline/lib/base/stored/storedtest"
)

func TestGoldenFilesOpen(t *testing.T) {
	storedtest.Open[request](t, "restart-request")
	storedtest.Open[grant](t, "restart-grant")
}
