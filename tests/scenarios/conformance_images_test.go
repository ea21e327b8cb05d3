//go:build scenario && soak

package scenarios

import (
	_ "embed"
	"fmt"
	"path"
	"path/filepath"
	"runtime"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

//go:embed conformance_images.sh
var gatherScript string

const testImagePackages = "gcc,libc6-dev,make,bzip2,curl,bind9-dnsutils,iproute2,netcat-openbsd,socat,nginx-light"

// testImages returns them by name. They have the programs of Kubernetes' own, and Debian's where those have Alpine's.
func (c *cluster) testImages() map[string]testImage {
	debian, err := c.lab.Debian(c.t.Context(), testImagePackages, gatherScript)
	c.must(err)
	gathered := func(folder string) v1.Layer { return c.layer(`cp -a "$1"/. .`, filepath.Join(debian, "out", folder)) }
	program := func(name, mode, as string) v1.Layer {
		return c.layer(`install -D -m "$2" "$TESTS/bin/$1" "$3"`, name, mode, as)
	}
	base := gathered("base")
	agnhost := c.layer(`install "$TESTS/bin/agnhost" .; ln -s agnhost agnhost-2; install -m 644 "$TESTS"/images/agnhost/porter/localhost.* .`)
	site := func(name string) testImage {
		pages := c.layer(`install -m 644 "$TESTS/images/$1"/html/* .`, name)
		return testImage{[]v1.Layer{base, agnhost, pages}, []string{"/agnhost"}, []string{"test-webserver"}}
	}
	shell := testImage{layers: []v1.Layer{base}, cmd: []string{"sh"}}
	return map[string]testImage{
		"agnhost":           {[]v1.Layer{base, agnhost}, []string{"/agnhost"}, []string{"pause"}},
		"busybox":           shell,
		"glibc-dns-testing": shell,
		"pause":             {layers: []v1.Layer{c.layer(`install "$1" pause`, c.lab.Built("obj", runtime.GOARCH, "cmd", "pause"))}, entrypoint: []string{"/pause"}},
		"nautilus":          site("nautilus"),
		"kitten":            site("kitten"),
		"nginx":             {layers: []v1.Layer{base, gathered("nginx")}, cmd: []string{"nginx"}},
		"nonewprivs":        {layers: []v1.Layer{base, program("nonewprivs", "6755", "bin/nnp")}, cmd: []string{"nnp"}},
		"sample-apiserver":  {layers: []v1.Layer{base, program("sample-apiserver", "755", "sample-apiserver")}, entrypoint: []string{"/sample-apiserver"}},
		"etcd":              {layers: []v1.Layer{base, program("etcd", "755", "usr/local/bin/etcd")}},
	}
}

// serveTestImages runs a registry on the switch with each image under every name that the tests list for it.
// It returns the variable that points the tests there.
func (c *cluster) serveTestImages() string {
	c.serveImages()
	repositories := "KUBE_TEST_REPO_LIST=" + c.tempFile("repositories.yaml",
		fmt.Sprintf("{promoterE2eRegistry: %q, gcRegistry: %[1]q, gcEtcdRegistry: %[1]q}", registryHost))
	images := c.testImages()
	for listed := range strings.FieldsSeq(c.exec("env", repositories, c.conformanceTool("bin/e2e.test"), "--list-images")) {
		repository, _, _ := strings.Cut(path.Base(listed), ":")
		parts, known := images[repository]
		if !known || !strings.HasPrefix(listed, registryHost) {
			continue
		}
		c.pushImage(listed, parts)
	}
	return repositories
}
