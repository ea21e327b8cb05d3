package install

import (
	"testing"

	"leadline/lib/base/stored/storedtest"
)

func TestGoldenFilesOpen(t *testing.T) { storedtest.Open[choice](t, "release") }
