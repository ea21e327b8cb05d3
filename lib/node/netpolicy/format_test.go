package netpolicy

import (
	"testing"

	"leadline/lib/base/stored/storedtest"
)

func TestGoldenFilesOpen(t *testing.T) { storedtest.Open[entry](t, "pods") }
