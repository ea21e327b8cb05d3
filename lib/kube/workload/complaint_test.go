package workload

import "testing"

func TestGistKeepsTheCauseAndLosesWhatVaries(t *testing.T) {
	const id = "8f14e45fceea167a5a36dedd4bea25438f14e45fceea167a5a36dedd4bea2543"
	for message, want := range map[string]string{
		`failed to "CreatePodSandbox" for "a_b(0e6f1c4e-9d1b-4c57-8f5e-0123456789ab)" with CreatePodSandboxError: "Failed to create sandbox: rpc error: code = Unknown ` +
			`desc = failed to setup network for sandbox \"` + id + `\": plugin type=\"bridge\" failed (add): failed to allocate for range 0: no IP addresses available"`: "plugin type=bridge failed (add): failed to allocate for range 0: no IP addresses available",
		`MountVolume.SetUp failed for volume "a" (UID: "b") : mount failed: `:                  "mount failed",
		"rpc error: code = Unavailable desc = connection refused":                              "connection refused",
		"mkdir /var/lib/kubelet/pods/0e6f1c4e-9d1b-4c57-8f5e-0123456789ab: input/output error": "mkdir /var/lib/kubelet/pods/*: input/output error",
		"exit status 1: unknown\nand a second line":                                            "exit status 1",
		"": "",
	} {
		if got := Gist(message); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
