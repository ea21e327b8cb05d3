//go:build scenario

package scenarios

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"leadline/lib/kube"
)

// Free addresses on the lab's switch.
const (
	apiAddress  = "10.77.0.100"
	poolAddress = "10.77.0.200"
	poolRange   = poolAddress + "-10.77.0.202"

	helloHost = "hello.test"
	leader    = "kubernetes-master/leader"
)

// door is the shared cluster of one master, with etcd on its machine, and two workers.
func door(t *testing.T) *cluster {
	t.Helper()
	return orReused(t, func(t testing.TB) *cluster {
		return shared(t, "door", 3, func(c *cluster) {
			c.deploy("kubernetes-core")
			c.juju("add-unit", "kubernetes-worker", "--to", "2")
		})
	})
}

// file is one in an archive of add-ons, or one that takes the place of the example chart's.
type file struct{ name, text string }

// attachChart attaches examples/hello among these files. Those whose name begins with hello/ go into the chart.
func (c *cluster) attachChart(files ...file) {
	c.t.Helper()
	source, archive := c.t.TempDir(), c.t.TempDir()
	c.must(os.CopyFS(source, os.DirFS(filepath.Join(suite.checkout, "examples"))))
	for _, f := range files {
		folder := archive
		if strings.HasPrefix(f.name, "hello/") {
			folder = source
		}
		c.must(os.WriteFile(filepath.Join(folder, f.name), []byte(f.text), 0o600))
	}
	c.exec("tar", "--sort=name", "--mtime=@0", "-czf", filepath.Join(archive, "hello-1.0.0.tgz"), "-C", source, "hello")
	c.exec("tar", "-cf", filepath.Join(source, "addons.yaml"), "-C", archive, ".")
	c.juju("attach-resource", "kubernetes-master", "addons="+filepath.Join(source, "addons.yaml"))
}

func (c *cluster) attachAddons(manifest string) {
	c.t.Helper()
	c.juju("attach-resource", "kubernetes-master", "addons="+c.tempFile("addons.yaml", manifest))
}

// serveHello runs the example chart until the scenario ends, from an image that no registry has.
func (c *cluster) serveHello() {
	c.t.Helper()
	c.juju("attach-resource", "kubernetes-worker", "images=build/examples/images.tar")
	c.eventually("the example's image", unhurried, func() error {
		worker := c.nodeOf(worker0)
		images, err := c.tryOn(worker.machine, "crictl images")
		return contains(images, err, "example.test/hello")
	})
	c.attachChart()
	c.dropAddonsAtEnd()
}

func (c *cluster) dropAddonsAtEnd() {
	none := c.tempFile("addons.yaml", "")
	c.cleanup(func(context.Context) error {
		_, err := c.tryExec("", "juju", "attach-resource", "kubernetes-master", "addons="+none)
		return err
	})
}

// helloCertificate waits for the one that the chart has made up.
func (c *cluster) helloCertificate() (pem []byte) {
	c.t.Helper()
	c.eventually("the chart's certificate", unhurried, func() error {
		secret, err := c.clientset().CoreV1().Secrets("hello").Get(c.t.Context(), "hello", metav1.GetOptions{})
		if err == nil {
			pem = secret.Data["tls.crt"]
		}
		return err
	})
	return pem
}

// visitor is a browser on the switch, to which every name leads to one address.
type visitor struct{ http.Client }

func (c *cluster) visitorAt(address string, trusted []byte, patience time.Duration) *visitor {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(trusted)
	return &visitor{http.Client{Timeout: patience, Transport: &http.Transport{
		DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
		DialContext: func(ctx context.Context, network, host string) (net.Conn, error) {
			_, port, _ := net.SplitHostPort(host)
			return c.lab.Dial(ctx, network, net.JoinHostPort(address, port))
		},
	}}}
}

// get requires a page that holds some text.
func (v *visitor) get(ctx context.Context, url, want string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := v.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	return contains(string(page), err, want)
}

func (c *cluster) waitPage(v *visitor, url, want string) {
	c.t.Helper()
	c.eventually(url, unhurried, func() error { return v.get(c.t.Context(), url, want) })
}

// announcer returns the node that answers for a Service's address.
func (c *cluster) announcer(service string) (node string) {
	c.t.Helper()
	c.eventually("a node that answers for "+service, unhurried, func() (err error) {
		node, err = c.tryKubectl("--namespace", kube.PoolNamespace, "get", "servicel2statuses", "--selector=metallb.io/service-name="+service, "--output=jsonpath={.items[*].status.node}")
		if err == nil && len(strings.Fields(node)) != 1 {
			err = fmt.Errorf("it is on %q", node)
		}
		return err
	})
	return node
}

// balancerManifest is a LoadBalancer Service for the example's pods.
func balancerManifest(name string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Service, metadata: {name: %s, namespace: hello}, "+
		"spec: {type: LoadBalancer, selector: {app: hello}, ports: [{port: 80, targetPort: 8080}]}}\n", name)
}

// waitCalm waits until the leader is active, and its status no longer holds some text.
func (c *cluster) waitCalm(gone string) {
	c.t.Helper()
	c.eventually("the end of "+gone, unhurried, func() error {
		if unit := c.unit(leader); active(leader)(c.status()) != nil || strings.Contains(unit.Message, gone) {
			return fmt.Errorf("%s", unit)
		}
		return nil
	})
}
