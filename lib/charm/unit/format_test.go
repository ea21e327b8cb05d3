package unit

import (
	"testing"

	"leadline/lib/base/stored/storedtest"
)

func TestGoldenFilesOpen(t *testing.T) {
	storedtest.Open[[]complaint](t, "complaints")
	storedtest.Open[reply](t, "testimony")
	storedtest.Open[attachment](t, "attachment")
}
