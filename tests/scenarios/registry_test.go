//go:build scenario

package scenarios

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"golang.org/x/crypto/bcrypt"

	"leadline/lib/base/pki"
	"leadline/tests/lab"
)

const (
	registryHost = lab.SwitchAddress + ":5000"
	// registryName is the same registry under a name that only the proxy knows.
	registryName     = proxiedName + ":5000"
	registryUser     = "operator"
	registryPassword = "mark-twain"
)

// privateRegistry is Debian's docker-registry on the switch, with TLS and a password.
type privateRegistry struct {
	c *cluster
	// storage is its folder, and passwords the part of its configuration that asks for the login.
	storage, passwords string
	ca                 pki.PEM
	caFile             string
	cert, key          string
	// secret is the Juju secret that holds the login, under the name "registry".
	secret string
	stop   func()
}

func (c *cluster) startRegistry() *privateRegistry {
	dir := c.t.TempDir()
	authority, err := pki.NewAuthority("registry", time.Now())
	c.must(err)
	cert, key := filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key")
	c.must(authority.Ensure(cert, key, pki.Identity{Name: "registry", Hosts: []string{lab.SwitchAddress, proxiedName, blobStoreName}}, time.Now()))
	hash, err := bcrypt.GenerateFromPassword([]byte(registryPassword), bcrypt.MinCost)
	c.must(err)
	r := &privateRegistry{c: c, storage: dir, ca: authority.Cert, caFile: c.tempFile("ca.crt", string(authority.Cert)), cert: cert, key: key}
	r.passwords = fmt.Sprintf("auth: {htpasswd: {realm: lab, path: %q}}", c.tempFile("htpasswd", registryUser+":"+string(hash)+"\n"))
	r.secret = r.addSecret("registry", "username="+registryUser, "password="+registryPassword)
	r.start()
	return r
}

// addSecret keeps the registry's CA and the fields in a Juju secret, until the scenario ends.
func (r *privateRegistry) addSecret(name string, fields ...string) (uri string) {
	return r.c.lendSecret(name, append(fields, "ca-cert#file="+r.caFile)...)
}

func (r *privateRegistry) start() {
	r.stop = r.run(registryHost, fmt.Sprintf("tls: {certificate: %q, key: %q}", r.cert, r.key), r.passwords)
}

// run starts a docker-registry on the folder, with more settings under http and at the top.
func (r *privateRegistry) run(address, underHTTP string, settings ...string) (stop func()) {
	stop = r.c.serve("docker-registry", "serve", r.c.tempFile("config.yml", fmt.Sprintf(`version: 0.1
storage: {filesystem: {rootdirectory: %q}}
http: {addr: %q, %s}
%s
`, r.storage, address, underHTTP, strings.Join(settings, "\n"))))
	r.c.waitListening(address)
	return stop
}

func (c *cluster) waitListening(address string) {
	c.eventually("a server at "+address, unhurried, func() error {
		conn, err := c.lab.Dial(c.t.Context(), "tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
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
	return r.catalogAt(registryHost, command, args...)
}

func (r *privateRegistry) catalogAt(host, command string, args ...string) string {
	r.c.t.Helper()
	return r.c.exec("env", append([]string{
		"LEADLINE_USERNAME=" + registryUser, "LEADLINE_PASSWORD=" + registryPassword,
		"leadline-catalog", command, "-ca-cert", r.caFile, host + "/catalog",
	}, args...)...)
}

// push uploads the payload's smoke image under each REPOSITORY:TAG. A label tells them apart, so that each pull needs a blob.
func (r *privateRegistry) push(names ...string) {
	p := r.c.unpack("worker")
	smoke, _ := p.Image("smoke")
	image, err := tarball.ImageFromPath(filepath.Join(p.Dir, smoke.Path), nil)
	r.c.must(err)
	file, err := image.ConfigFile()
	r.c.must(err)
	for _, as := range names {
		file.Config.Labels = map[string]string{"name": as}
		labelled, err := mutate.Config(image, file.Config)
		r.c.must(err)
		r.write(labelled, as)
	}
}

func (r *privateRegistry) write(image v1.Image, as string) {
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
