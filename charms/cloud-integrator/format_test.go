package cloudintegrator

import (
	"testing"

	"leadline/lib/base/stored/storedtest"
)

func TestGoldenFilesOpen(t *testing.T) { storedtest.Open[outage](t, "outage") }
