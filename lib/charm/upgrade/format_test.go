package upgrade

import (
	"testing"

	"leadline/lib/base/stored/storedtest"
)

func TestGoldenFilesOpen(t *testing.T) {
	storedtest.Open[memory](t, "upgrade-memory")
	storedtest.Open[order](t, "upgrade-order")
	storedtest.Open[roll](t, "roll")
	storedtest.Open[snapshotAnswer](t, "snapshot")
}
