//go:build scenario

package scenarios

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"golang.org/x/crypto/bcrypt"

	"leadline/lib/base/pki"
	"leadline/tests/lab"
)

const (
	registryHost = lab.SwitchAddress + ":5000"
	// registryName is the same registry under a name that only the proxy knows.
	registryName     = "registry.test:5000"
	registryUser     = "operator"
	registryPassword = "mark-twain"
)

// privateRegistry is Debian's docker-registry on the switch, with TLS and a password.
type privateRegistry struct {
	c         *cluster
	config    string
	ca        pki.PEM
	caFile    string
	cert, key string
	// secret is the Juju secret that holds the login, under the name "registry".
	secret string
	stop   func()
}

func (c *cluster) startRegistry() *privateRegistry {
	dir := c.t.TempDir()
	authority, err := pki.NewAuthority("registry", time.Now())
	c.must(err)
	cert, key := filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key")
	c.must(authority.Ensure(cert, key, pki.Identity{Name: "registry", Hosts: []string{lab.SwitchAddress, "registry.test"}}, time.Now()))
	hash, err := bcrypt.GenerateFromPassword([]byte(registryPassword), bcrypt.MinCost)
	c.must(err)
	r := &privateRegistry{c: c, ca: authority.Cert, caFile: c.tempFile("ca.crt", string(authority.Cert)), cert: cert, key: key}
	r.config = c.tempFile("config.yml", fmt.Sprintf(`version: 0.1
storage: {filesystem: {rootdirectory: %q}}
http: {addr: %q, tls: {certificate: %q, key: %q}}
auth: {htpasswd: {realm: lab, path: %q}}
`, dir, registryHost, cert, key, c.tempFile("htpasswd", registryUser+":"+string(hash)+"\n")))
	r.secret = c.addSecret("registry", "username="+registryUser, "password="+registryPassword, "ca-cert#file="+r.caFile)
	r.start()
	return r
}

func (r *privateRegistry) start() {
	r.stop = r.c.serve("docker-registry", "serve", r.config)
	r.c.eventually("the registry", unhurried, func() error {
		_, err := r.c.tryOn(0, "exec 3<>/dev/tcp/"+lab.SwitchAddress+"/5000")
		return err
	})
}

// serve runs a program on the switch until the scenario ends, or stop is called.
func (c *cluster) serve(program string, args ...string) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	server := c.lab.Command(ctx, program, args...)
	c.must(server.Start())
	stop = func() {
		cancel()
		_ = server.Wait() // It was killed.
	}
	c.t.Cleanup(stop)
	return stop
}

// catalog runs a command of leadline-catalog on the registry's catalog.
func (r *privateRegistry) catalog(command string, args ...string) string {
	r.c.t.Helper()
	return r.c.exec("env", append([]string{
		"LEADLINE_USERNAME=" + registryUser, "LEADLINE_PASSWORD=" + registryPassword,
		"leadline-catalog", command, "-ca-cert", r.caFile, registryHost + "/catalog",
	}, args...)...)
}

// push uploads an image's tar file as REPOSITORY:TAG.
func (r *privateRegistry) push(file, as string) {
	image, err := tarball.ImageFromPath(file, nil)
	r.c.must(err)
	ref, err := name.ParseReference(registryHost + "/" + as)
	r.c.must(err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(r.ca))
	r.c.must(remote.Write(ref, image, remote.WithContext(r.c.t.Context()),
		remote.WithAuth(&authn.Basic{Username: registryUser, Password: registryPassword}),
		remote.WithTransport(&http.Transport{DialContext: r.c.lab.Dial, TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}})))
}

// webServer serves a folder over HTTPS, and hangs up in the middle of the first download.
type webServer struct {
	folder, url  string
	cut, resumed atomic.Bool
}

// startWebServer uses the registry's certificate, whose CA is in the secret.
func (r *privateRegistry) startWebServer() *webServer {
	listener, err := r.c.lab.Listen(r.c.t.Context(), 0)
	r.c.must(err)
	web := &webServer{folder: r.c.t.TempDir(), url: "https://" + listener.Addr().String() + "/catalog.json"}
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: web}
	go func() { _ = server.ServeTLS(listener, r.cert, r.key) }() // It ends only with Close.
	r.c.t.Cleanup(func() { _ = server.Close() })
	return web
}

func (s *webServer) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	const sent = 5_000_000
	file := filepath.Join(s.folder, path.Base(request.URL.Path))
	if data, err := os.ReadFile(file); err == nil && len(data) > sent && !s.cut.Swap(true) {
		_, _ = w.Write(data[:sent])
		panic(http.ErrAbortHandler)
	}
	if span := request.Header.Get("Range"); span != "" && span != "bytes=0-" {
		s.resumed.Store(true)
	}
	http.ServeFile(w, request, file)
}

// serveProxy runs an HTTP proxy that leads to registryName and nowhere else, and returns its URL.
func (c *cluster) serveProxy() string {
	listener, err := c.lab.Listen(c.t.Context(), 0)
	c.must(err)
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(c.tunnel)}
	go func() { _ = server.Serve(listener) }() // It ends only with Close.
	c.t.Cleanup(func() { _ = server.Close() })
	return "http://" + listener.Addr().String()
}

func (c *cluster) tunnel(w http.ResponseWriter, request *http.Request) {
	if request.Method != http.MethodConnect || request.Host != registryName {
		http.Error(w, "not through this proxy", http.StatusForbidden)
		return
	}
	far, err := c.lab.Dial(request.Context(), "tcp", registryHost)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer far.Close()
	near, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer near.Close()
	fmt.Fprint(near, "HTTP/1.1 200 OK\r\n\r\n")
	go func() { _, _ = io.Copy(far, near) }()
	_, _ = io.Copy(near, far) // Either end may hang up.
}
