package enrol

import (
	"testing"

	"leadline/lib/base/stored/storedtest"
)

func TestGoldenFilesOpen(t *testing.T) { storedtest.Open[record](t, "record") }
