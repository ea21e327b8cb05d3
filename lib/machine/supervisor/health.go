package supervisor

import (
	"context"
	"net"
	"net/http"
	"time"

	"leadline/lib/base/pki"
)

// Health says how to tell that a program serves: its URL answers 200, or its
// Unix socket accepts a connection.
type Health struct {
	URL    string    `json:"url,omitempty"`
	TLS    pki.Files `json:"tls,omitzero"`
	Socket string    `json:"socket,omitempty"`
}

// Passes runs the check once. It never goes through a proxy.
func (h Health) Passes(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if h.Socket != "" {
		conn, err := new(net.Dialer).DialContext(ctx, "unix", h.Socket)
		return err == nil && conn.Close() == nil
	}
	transport := &http.Transport{DisableKeepAlives: true}
	if h.TLS.CA != "" {
		var err error
		if transport.TLSClientConfig, err = h.TLS.TLS(); err != nil {
			return false
		}
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, h.URL, nil)
	if err != nil {
		return false
	}
	reply, err := transport.RoundTrip(request)
	if err != nil {
		return false
	}
	defer reply.Body.Close()
	return reply.StatusCode == http.StatusOK
}
