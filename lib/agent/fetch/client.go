// Package fetch reads and publishes catalogs and their payloads, in an OCI
// registry or on a web server. Hooks never call it: the Fetcher does the waiting.
package fetch

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"golang.org/x/net/http/httpproxy"

	"leadline/lib/juju"
	"leadline/lib/release/catalog"
	"leadline/lib/release/registry"
)

// answerTimeout bounds each wait for the server, and not a whole download.
const answerTimeout = 20 * time.Second

// Client reaches one source.
type Client struct {
	Source catalog.Source
	Login  registry.Login
	Proxy  juju.Proxy
}

var errPlainHTTP = errors.New("plain HTTP is refused")

// tlsOnly closes the ways down to plain HTTP: a redirect, and the registry
// library's fallback for private addresses. A catalog decides what runs as root.
type tlsOnly struct{ *http.Transport }

func (t tlsOnly) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != "https" {
		return nil, errPlainHTTP
	}
	return t.Transport.RoundTrip(request)
}

func (c Client) transport() http.RoundTripper {
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	roots.AppendCertsFromPEM([]byte(c.Login.CA))
	proxy := (&httpproxy.Config{HTTPSProxy: c.Proxy.HTTPS, NoProxy: c.Proxy.Exceptions}).ProxyFunc()
	return tlsOnly{&http.Transport{
		Proxy:                 func(request *http.Request) (*url.URL, error) { return proxy(request.URL) },
		DialContext:           (&net.Dialer{Timeout: answerTimeout}).DialContext,
		TLSClientConfig:       &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout:   answerTimeout,
		ResponseHeaderTimeout: answerTimeout,
		DisableKeepAlives:     true,
		DisableCompression:    true,
	}}
}

func (c Client) authenticator() authn.Authenticator {
	if c.Login.Username == "" {
		return authn.Anonymous
	}
	return &authn.Basic{Username: c.Login.Username, Password: c.Login.Password}
}

// webLogin logs in at one host and port. Were the login in the request, a redirect
// would take it along to any other port of that host, and to its subdomains.
type webLogin struct {
	next  http.RoundTripper
	at    *url.URL
	login registry.Login
}

func (w webLogin) RoundTrip(request *http.Request) (*http.Response, error) {
	server := func(u *url.URL) string { return strings.ToLower(strings.TrimSuffix(u.Host, ":443")) }
	if w.login.Username != "" && server(request.URL) == server(w.at) {
		request = request.Clone(request.Context())
		request.SetBasicAuth(w.login.Username, w.login.Password)
	}
	return w.next.RoundTrip(request)
}

// session is a source that has been logged in to.
type session struct {
	http.Client
	// base is the repository's folder in the registry's API, or the catalog's URL.
	base *url.URL
}

func (c Client) open(ctx context.Context) (*session, error) {
	if c.Source.IsURL() {
		base, err := url.Parse(string(c.Source))
		return &session{Client: http.Client{Transport: webLogin{c.transport(), base, c.Login}}, base: base}, err
	}
	repository, err := name.NewRepository(string(c.Source))
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*answerTimeout)
	defer cancel()
	loggedIn, err := transport.NewWithContext(ctx, repository.Registry, c.authenticator(), c.transport(), []string{repository.Scope(transport.PullScope)})
	base := &url.URL{Scheme: "https", Host: repository.RegistryStr(), Path: "/v2/" + repository.RepositoryStr() + "/"}
	return &session{Client: http.Client{Transport: loggedIn}, base: base}, err
}

// get returns the reply for a reference from base, if that is a success.
func (s *session) get(ctx context.Context, reference string, header http.Header) (*http.Response, error) {
	address, err := s.base.Parse(reference)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, err
	}
	if header != nil {
		request.Header = header
	}
	reply, err := s.Do(request)
	if err != nil {
		return nil, err
	}
	if err := transport.CheckError(reply, http.StatusOK, http.StatusPartialContent); err != nil {
		return nil, errors.Join(err, reply.Body.Close())
	}
	return reply, nil
}

// read returns a small document. One that is too long comes back one byte over the limit.
func (s *session) read(ctx context.Context, reference string, header http.Header) ([]byte, http.Header, error) {
	reply, err := s.get(ctx, reference, header)
	if err != nil {
		return nil, nil, err
	}
	defer reply.Body.Close()
	data, err := io.ReadAll(io.LimitReader(reply.Body, catalog.MaxSize+1))
	return data, reply.Header, err
}
