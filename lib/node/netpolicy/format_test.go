package netpolicy

import (
	"testing"

	"leadline/lib/base/stored/storedtest"
)

func TestGoldenFilesOpen(t *testing.T) {
	storedtest.Open[entry](t, "pods")
	storedtest.Open[Guard](t, "policy-guard")
	storedtest.Open[arrival](t, "pod-arrival")
}
