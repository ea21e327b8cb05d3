package node

import (
	"testing"

	"leadline/lib/base/stored/storedtest"
)

func TestGoldenFilesOpen(t *testing.T) {
	storedtest.Open[plugins](t, "cni-plugins")
	storedtest.Open[pause](t, "paused")
}
