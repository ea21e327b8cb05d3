package access

import (
	"testing"

	"leadline/lib/base/stored/storedtest"
)

func TestGoldenFilesOpen(t *testing.T) {
	storedtest.Open[[]Grant](t, "access-pending")
	storedtest.Open[ledgerCopy](t, "access-copy")
}
