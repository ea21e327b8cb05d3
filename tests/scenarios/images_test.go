//go:build scenario

package scenarios

import (
	"io"
	"log"
	"net/http"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// testImage is one that a scenario puts together.
type testImage struct {
	layers          []v1.Layer
	entrypoint, cmd []string
}

// layer returns what a shell script puts in an empty folder. $TESTS is the folder of Kubernetes' own tests.
func (c *cluster) layer(script string, args ...string) v1.Layer {
	archive := filepath.Join(c.t.TempDir(), "layer.tar")
	cmd := exec.CommandContext(c.t.Context(), "sh", append([]string{"-ec", script + `; tar --create --file "$0" *`, archive}, args...)...)
	cmd.Dir, cmd.Env = c.t.TempDir(), append(cmd.Environ(), "TESTS="+c.lab.Built("tools", "conformance"))
	_, err := capture(cmd, script)
	c.must(err)
	layer, err := tarball.LayerFromFile(archive)
	c.must(err)
	return layer
}

// serveImages runs an empty registry at registryHost.
func (c *cluster) serveImages() {
	c.serveHTTP(5000, &http.Server{ReadHeaderTimeout: time.Minute, Handler: registry.New(registry.Logger(log.New(io.Discard, "", 0)))})
}

// pushImage puts one there.
func (c *cluster) pushImage(listed string, parts testImage) {
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"},
		// Some tests tell two tags apart by the image's ID.
		Config: v1.Config{Entrypoint: parts.entrypoint, Cmd: parts.cmd, Env: []string{"PATH=/bin:/:/usr/sbin"}, Labels: map[string]string{"name": listed}},
	})
	c.must(err)
	image, err = mutate.AppendLayers(image, parts.layers...)
	c.must(err)
	ref, err := name.ParseReference(listed, name.Insecure)
	c.must(err)
	c.must(remote.Write(ref, image, remote.WithContext(c.t.Context()), remote.WithTransport(&http.Transport{DialContext: c.lab.Dial})))
}
