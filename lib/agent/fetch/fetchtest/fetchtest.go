// Package fetchtest is a registry on loopback, with TLS and a password, for tests.
package fetchtest

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	ocitest "github.com/google/go-containerregistry/pkg/registry"

	"leadline/lib/agent/fetch"
	"leadline/lib/release/catalog"
	"leadline/lib/release/registry"
)

// pageSize is small, so that any list of tags has several pages.
const pageSize = 2

// Server is an HTTPS server that wants a password.
type Server struct {
	// Client reaches it, with the right login.
	fetch.Client

	mu        sync.Mutex
	intercept func(http.ResponseWriter, *http.Request) bool
	requests  []string
}

// Registry starts go-containerregistry's registry.
func Registry(t testing.TB) *Server {
	s, url := serve(t, paged(ocitest.New(ocitest.Logger(log.New(io.Discard, "", 0)))))
	s.Source = catalog.Source(strings.TrimPrefix(url, "https://") + "/leadline")
	return s
}

// Web serves a folder.
func Web(t testing.TB, folder string) *Server {
	s, url := serve(t, http.StripPrefix("/releases", http.FileServer(http.Dir(folder))))
	s.Source = catalog.Source(url + "/releases/" + catalog.Filename)
	return s
}

func serve(t testing.TB, handler http.Handler) (s *Server, url string) {
	s = &Server{}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.requests = append(s.requests, strings.TrimSpace(r.URL.Path+" "+r.Header.Get("Range")))
		intercept := s.intercept
		s.mu.Unlock()
		if user, password, _ := r.BasicAuth(); user != "operator" || password != "a b:c" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
		} else if intercept == nil || !intercept(w, r) {
			handler.ServeHTTP(w, r)
		}
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	s.Login = registry.Login{Username: "operator", Password: "a b:c", CA: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))}
	return s, server.URL
}

// paged gives the registry the Link headers that it lacks.
func paged(inner http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, "/tags/list") {
			inner.ServeHTTP(w, r)
			return
		}
		all := httptest.NewRecorder()
		inner.ServeHTTP(all, httptest.NewRequestWithContext(r.Context(), http.MethodGet, r.URL.Path, nil))
		var list struct {
			Tags []string `json:"tags"`
		}
		_ = json.NewDecoder(all.Body).Decode(&list) // An error has no tags.
		list.Tags = slices.DeleteFunc(list.Tags, func(tag string) bool { return tag <= r.URL.Query().Get("last") })
		if len(list.Tags) > pageSize {
			list.Tags = list.Tags[:pageSize]
			w.Header().Set("Link", fmt.Sprintf(`<%s?last=%s>; rel="next"`, r.URL.Path, list.Tags[pageSize-1]))
		}
		w.WriteHeader(all.Code)
		_ = json.NewEncoder(w).Encode(list) // The client tells of a short reply.
	})
}

// Intercept has handle see each request first, and take it by returning true. Nil ends that.
func (s *Server) Intercept(handle func(http.ResponseWriter, *http.Request) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept = handle
}

// Down is an interceptor that fails every request.
func Down(w http.ResponseWriter, _ *http.Request) bool {
	w.WriteHeader(http.StatusServiceUnavailable)
	return true
}

// Requests returns the paths, with any range, that were asked for since the last call.
func (s *Server) Requests() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	requests := s.requests
	s.requests = nil
	return requests
}

// Secret returns the login as the fields of a Juju secret.
func (s *Server) Secret() map[string]string {
	return map[string]string{"username": s.Login.Username, "password": s.Login.Password, "ca-cert": s.Login.CA}
}

// Add publishes the next edition in a store, with payloads of one release added, and returns their archives.
func Add(t testing.TB, store fetch.Store, files ...string) []catalog.Archive {
	t.Helper()
	var release catalog.Release
	for _, file := range files {
		archive, version, err := fetch.Describe(t.Context(), file)
		must(t, err)
		must(t, store.Upload(t.Context(), archive, file))
		release.Component, release.Version, release.Payloads = catalog.ComponentOf(archive.Charm), version, append(release.Payloads, archive)
	}
	Amend(t, store, func(c catalog.Catalog) (catalog.Catalog, error) { return c.With(release) })
	return release.Payloads
}

// Amend publishes the next edition in a store.
func Amend(t testing.TB, store fetch.Store, change func(catalog.Catalog) (catalog.Catalog, error)) {
	t.Helper()
	c, err := store.Current(t.Context())
	must(t, err)
	c, err = change(c)
	must(t, err)
	c.Edition++
	must(t, store.Publish(t.Context(), c))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
