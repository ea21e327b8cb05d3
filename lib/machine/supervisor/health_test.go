package supervisor

import (
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"google.golang.org/grpc"
)

func TestASocketMustAnswer(t *testing.T) {
	t.Chdir(t.TempDir())
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", "s")
	if err != nil {
		t.Fatal(err)
	}
	if err := (Health{Socket: "s"}).CheckWithin(t.Context(), 50*time.Millisecond); !errors.Is(err, ErrSilent) {
		t.Errorf("while only the kernel accepts: %v", err)
	}
	server := grpc.NewServer()
	defer server.Stop()
	go func() { _ = server.Serve(listener) }()
	if err := (Health{Socket: "s"}).CheckWithin(t.Context(), time.Minute); err != nil {
		t.Errorf("with a gRPC server: %v", err)
	}
}

func TestAFailedCheckQuotesTheProgram(t *testing.T) {
	for body, want := range map[string]string{
		"[+]ping ok\n[-]syncloop failed: reason withheld\nhealthz check failed": "syncloop failed",
		`{"health":"false","reason":"RAFT NO LEADER"}`:                          "RAFT NO LEADER",
		`{"currentTime":"2026-01-02T03:04:05Z"}`:                                "its health check answers 503 Service Unavailable",
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusServiceUnavailable)
			_, _ = io.WriteString(w, body)
		}))
		if err := (Health{URL: server.URL}).CheckWithin(t.Context(), time.Minute); err == nil || err.Error() != want {
			t.Errorf("got %v, want %q", err, want)
		}
		server.Close()
	}
}
