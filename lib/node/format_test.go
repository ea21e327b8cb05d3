package node

import (
	"testing"

	"leadline/lib/base/stored/storedtest"
)

func TestFormat1StillOpens(t *testing.T) {
	storedtest.Open[plugins](t, "cni-plugins")
}
