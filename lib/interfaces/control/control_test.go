package control

import "testing"

func TestOnlyAnotherTagIsAnotherBuild(t *testing.T) {
	worker := Registration{Images: []string{"coredns:1.14.7", "volume:old"}}
	for ref, want := range map[string]bool{
		"leadline.local/coredns:1.14.7": false, "leadline.local/volume:new": true, "leadline.local/metrics-server:0.8.0": false, "": false,
	} {
		if worker.HasOtherBuild(ref) != want {
			t.Errorf("%q: want %t", ref, want)
		}
	}
}
