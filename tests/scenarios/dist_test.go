//go:build scenario

package scenarios

import (
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
)

// onHost runs a program in a folder, with the host's own network and tools.
func (c *cluster) onHost(dir, name string, args ...string) string {
	c.t.Helper()
	cmd := exec.CommandContext(c.t.Context(), name, args...)
	cmd.Dir = dir
	out, err := capture(cmd, name)
	c.must(err)
	return out
}

func TestLongDistDeploysOutsideTheCheckout(t *testing.T) {
	const version = "v0.0.0-scenario"
	c := fresh(t, 2)
	name, outside := "leadline-"+version+"-"+runtime.GOARCH, t.TempDir()
	c.onHost(suite.checkout, "make", "release", "VERSION="+version, "KUBERNETES_VERSION="+newRelease)
	c.onHost(suite.checkout, "mv", "dist/"+name+".tar", "dist/"+name+".tar.sha256", outside)
	c.onHost(outside, "sha256sum", "--check", name+".tar.sha256")
	c.onHost(outside, "tar", "--extract", "--file", name+".tar")
	top := filepath.Join(outside, name)
	c.wantIn(c.onHost(top, "sha256sum", "--check", "SHA256SUMS"), "licenses.txt: OK", "leadline-cloud-integrator-"+version, "docs/tutorial.md", "CHANGELOG.md")

	c.exec("env", "--chdir", top, "juju", "deploy", "./bundles/kubernetes-core.yaml", "--map-machines=existing")
	c.wantIn(c.exec(filepath.Join(top, "bin", "juju-leadline"), "wait"), "3 of 3 units active")
	c.wantIn(c.juju("status", "--format=yaml"), "charm-version: "+version)
	c.smokeTest()
}
