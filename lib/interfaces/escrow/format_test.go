package escrow

import (
	"testing"

	"leadline/lib/base/stored/storedtest"
)

func TestGoldenFilesOpen(t *testing.T) {
	storedtest.Open[request](t, "escrow-request")
	storedtest.Open[receipt](t, "escrow-receipt")
}
