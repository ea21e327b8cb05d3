package fetch_test

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"leadline/lib/agent/agentapi"
	"leadline/lib/agent/fetch"
	"leadline/lib/agent/fetch/fetchtest"
	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
	"leadline/lib/charm/unit/unittest"
	"leadline/lib/juju"
	"leadline/lib/release/catalog"
	"leadline/lib/release/payload"
)

func worker(t *testing.T, version string) string {
	return unittest.Payload(t, layout.Worker, map[string]string{"kubernetes": version})
}

func wantCode(t *testing.T, err error, code reason.Code, part string) {
	t.Helper()
	if cause := reason.Of(err); cause == nil || cause.Code != code || !strings.Contains(cause.Line(), part) {
		t.Errorf("got %+v, want %s with %q", err, code, part)
	}
}

// eachKind runs a test against a registry and against a web server.
func eachKind(t *testing.T, test func(*testing.T, *fetchtest.Server, fetch.Store)) {
	t.Run("registry", func(t *testing.T) {
		s := fetchtest.Registry(t)
		test(t, s, s.Client)
	})
	t.Run("web", func(t *testing.T) {
		folder := t.TempDir()
		test(t, fetchtest.Web(t, folder), fetch.Folder(folder))
	})
}

func TestHighestTagWinsAcrossPagesAndIsReadOnce(t *testing.T) {
	s := fetchtest.Registry(t)
	for patch := range 10 {
		fetchtest.Add(t, s.Client, worker(t, "1.34."+strconv.Itoa(patch)))
	}
	latest, err := s.Latest(t.Context(), catalog.Catalog{})
	if err != nil || latest.Edition != 10 || len(latest.Releases) != 10 {
		t.Fatalf("got %s with %d releases, %v", latest.Edition, len(latest.Releases), err)
	}
	s.Requests()
	if again, err := s.Latest(t.Context(), latest); err != nil || len(again.Releases) != 10 {
		t.Fatalf("got %+v, %v", again, err)
	}
	if asked := s.Requests(); slices.ContainsFunc(asked, func(path string) bool { return path != "/v2/" && !strings.HasSuffix(path, "/tags/list") }) {
		t.Errorf("a known tag was read again: %v", asked)
	}
	if err := s.Publish(t.Context(), latest); err == nil {
		t.Error("a tag was published twice")
	}
}

func TestFailuresAreNamed(t *testing.T) {
	eachKind(t, func(t *testing.T, s *fetchtest.Server, store fetch.Store) {
		try := func(change func(*fetch.Client)) error {
			client := s.Client
			change(&client)
			_, err := client.Latest(t.Context(), catalog.Catalog{})
			return err
		}
		at := func(server *httptest.Server) func(*fetch.Client) {
			return func(c *fetch.Client) {
				c.Source = catalog.Source(strings.Replace(string(c.Source), c.Source.Host(), server.Listener.Addr().String(), 1))
			}
		}
		asItIs := func(*fetch.Client) {}
		wantCode(t, try(asItIs), fetch.CodeAbsent, "does not have the catalog")
		fetchtest.Add(t, store, worker(t, "1.34.3"))
		wantCode(t, try(func(c *fetch.Client) { c.Login.Password = "wrong" }), fetch.CodeDenied, "catalog-credentials")
		wantCode(t, try(func(c *fetch.Client) { c.Login.CA = "" }), fetch.CodeUntrusted, "ca-cert")

		plain := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a request went out without TLS") }))
		wantCode(t, try(at(plain)), fetch.CodeUntrusted, "without TLS")
		s.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
			http.Redirect(w, r, plain.URL, http.StatusFound)
			return true
		})
		if try(asItIs) == nil {
			t.Error("a redirect to plain HTTP was followed")
		}
		plain.Close()
		wantCode(t, try(at(plain)), fetch.CodeUnreachable, "connection refused")

		s.Intercept(fetchtest.Down)
		wantCode(t, try(asItIs), fetch.CodeUnreachable, "503")
		s.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
			if strings.Contains(r.URL.Path, "/tags/") {
				return false
			}
			fmt.Fprint(w, "<html>Sign in</html>")
			return true
		})
		wantCode(t, try(asItIs), stored.CodeMalformed, "catalog")
	})
}

func TestARedirectToAnotherPortTakesNoLoginAlong(t *testing.T) {
	eachKind(t, func(t *testing.T, s *fetchtest.Server, store fetch.Store) {
		file := worker(t, "1.34.3")
		archive := fetchtest.Add(t, store, file)[0]
		blobs := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if given := r.Header.Get("Authorization"); given != "" {
				t.Errorf("the blob store was given %q", given)
			}
			http.ServeFile(w, r, file)
		}))
		defer blobs.Close()
		// The first redirect stays on the server, which wants the login again.
		s.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
			if r.URL.Path == "/moved" {
				http.Redirect(w, r, blobs.URL, http.StatusTemporaryRedirect)
			} else {
				http.Redirect(w, r, "/moved", http.StatusTemporaryRedirect)
			}
			return true
		})
		if err := s.Download(t.Context(), archive, filepath.Join(t.TempDir(), "payload"), func(int64) {}); err != nil {
			t.Error(err)
		}
	})
}

func TestDownloadResumesAndIsChecked(t *testing.T) {
	eachKind(t, func(t *testing.T, s *fetchtest.Server, store fetch.Store) {
		file := worker(t, "1.34.3")
		archive := fetchtest.Add(t, store, file)[0]
		content, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		path := filepath.Join(t.TempDir(), "payload")
		download := func(reply []byte) error {
			s.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
				if reply == nil || !strings.Contains(r.URL.Path, archive.SHA256) {
					return false
				}
				w.Header().Set("Content-Length", strconv.Itoa(len(content)))
				_, _ = w.Write(reply)
				return true
			})
			s.Requests()
			return s.Download(t.Context(), archive, path, func(int64) {})
		}
		wantWhole := func(err error) {
			t.Helper()
			if !disk.Holds(path, content, disk.Private) || err != nil || os.Remove(path) != nil {
				t.Fatalf("the download is not whole: %v", err)
			}
		}

		wantCode(t, download(bytes.Repeat([]byte("x"), len(content))), payload.CodeBadSum, "publish it again")
		wantCode(t, download(content[:100]), fetch.CodeUnreachable, "unexpected EOF")
		if disk.Exists(path) {
			t.Fatal("a bad download has the final name")
		}
		wantWhole(download(nil))
		if asked := s.Requests(); !strings.Contains(asked[len(asked)-1], " bytes=100-") {
			t.Errorf("the download began again: %v", asked)
		}

		// A server may ignore the range.
		wantCode(t, download(content[:100]), fetch.CodeUnreachable, "unexpected EOF")
		wantWhole(download(content))
	})
}

func TestFetcherFollowsItsPlanAndEndsWithIt(t *testing.T) {
	s := fetchtest.Registry(t)
	archive := fetchtest.Add(t, s.Client, worker(t, "1.34.3"))[0]
	files := agentapi.FetchFiles{Paths: layout.Paths{Root: t.TempDir(), Role: layout.Worker}}
	plan := agentapi.FetchPlan{Unit: "worker/0", Source: s.Source, Login: s.Login, Watch: catalog.Stable}
	if err := stored.Save(files.Plan(), plan); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	// The charm asks for the payload once it has the catalog, and for nothing once it has that.
	charm := func(context.Context, juju.UnitName) error {
		if disk.Exists(files.Download(archive)) {
			return disk.Remove(files.Plan())
		}
		if disk.Exists(files.Catalog()) {
			plan.Download = archive
		}
		return stored.Save(files.Plan(), plan)
	}
	if err := (fetch.Fetcher{Files: files, Wake: charm}).Run(ctx); err != nil || ctx.Err() != nil {
		t.Fatalf("got %v, %v", err, ctx.Err())
	}
	if report, _, _ := stored.Load[agentapi.FetchReport](files.Report()); report.Edition != 1 || !disk.Exists(files.Download(archive)) {
		t.Errorf("it ended with the report %+v", report)
	}
}
