package localstorage

import (
	"testing"

	"leadline/lib/base/stored/storedtest"
)

func TestGoldenFilesOpen(t *testing.T) { storedtest.Open[replacement](t, "volume-replacement") }
