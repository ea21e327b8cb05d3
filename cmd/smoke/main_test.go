package main

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
)

func TestGetPrintsTheServersHostname(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	serving, stop := context.WithCancel(t.Context())
	defer stop()
	stopped := make(chan error, 1)
	go func() { stopped <- serve(serving, listener) }()

	var out strings.Builder
	err = run(t.Context(), []string{"get", "http://" + listener.Addr().String()}, &out)
	if hostname, _ := os.Hostname(); err != nil || out.String() != hostname+"\n" {
		t.Errorf("got %q and %v, want %q", &out, err, hostname)
	}
	stop()
	if err := <-stopped; err != nil {
		t.Errorf("the server stopped with %v", err)
	}
}

func TestResolvePrintsAddresses(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), []string{"resolve", "127.0.0.1"}, &out); err != nil || out.String() != "127.0.0.1\n" {
		t.Errorf("got %q and %v", &out, err)
	}
}

func TestFailuresNameTheirCause(t *testing.T) {
	notFound, closed := httptest.NewServer(http.NotFoundHandler()), httptest.NewServer(nil)
	defer notFound.Close()
	closed.Close()
	for cause, args := range map[string][]string{
		"404 Not Found":      {"get", notFound.URL},
		"connection refused": {"get", closed.URL},
		"no such host":       {"resolve", ""},
		"usage":              {"get"},
	} {
		var out strings.Builder
		if err := run(t.Context(), args, &out); err == nil || !strings.Contains(err.Error(), cause) || out.Len() > 0 {
			t.Errorf("%v printed %q and gave %v, want %q", args, &out, err, cause)
		}
	}
}
