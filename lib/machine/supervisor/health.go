package supervisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"time"

	"leadline/lib/base/pki"
)

const checkTimeout = 2 * time.Second

// greeting is HTTP/2's preface and an empty SETTINGS frame. A gRPC server answers
// with its own settings, and an HTTP/1 server with a refusal.
const greeting = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + "\x00\x00\x00\x04\x00\x00\x00\x00\x00"

// ErrSilent is a check that got nothing back in time. A refusal or an error is an answer.
var ErrSilent = errors.New("its health check gets no answer")

// errUnreached is no fault of the program's, for which the kernel would have accepted the connection.
var errUnreached = errors.New("this machine drops the connections of its health check")

// Health says how to tell that a program serves: its URL answers 200, or its
// Unix socket answers at all. A connection proves nothing, since the kernel accepts it.
type Health struct {
	URL    string    `json:"url,omitempty"`
	TLS    pki.Files `json:"tls,omitzero"`
	Socket string    `json:"socket,omitempty"`
}

// Passes runs the check once.
func (h Health) Passes(ctx context.Context) bool { return h.Check(ctx) == nil }

// Check runs the check once, and says how it fails. It never goes through a proxy.
func (h Health) Check(ctx context.Context) error { return h.CheckWithin(ctx, checkTimeout) }

// CheckWithin is Check with another time limit.
func (h Health) CheckWithin(ctx context.Context, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	ask := h.get
	if h.Socket != "" {
		ask = h.greet
	}
	var dialling atomic.Bool
	err := ask(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		ConnectStart: func(string, string) { dialling.Store(h.Socket == "") },
		ConnectDone:  func(_, _ string, err error) { dialling.CompareAndSwap(err == nil, false) },
	}))
	switch late := err != nil && ctx.Err() != nil; {
	case late && dialling.Load():
		return errUnreached
	case late:
		return ErrSilent
	}
	// The addresses in it differ each time.
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		return failure.Err
	}
	return err
}

func (h Health) greet(ctx context.Context) error {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", h.Socket)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if _, err := io.WriteString(conn, greeting); err != nil {
		return err
	}
	_, err = conn.Read(make([]byte, 512))
	return err
}

func (h Health) get(ctx context.Context) (err error) {
	transport := &http.Transport{DisableKeepAlives: true}
	if h.TLS.CA != "" {
		if transport.TLSClientConfig, err = h.TLS.TLS(); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, h.URL, nil)
	if err != nil {
		return err
	}
	reply, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode == http.StatusOK {
		return nil
	}
	body, _ := io.ReadAll(io.LimitReader(reply.Body, 16<<10))
	if why := explanation(body); why != "" {
		return explained(why)
	}
	return fmt.Errorf("its health check answers %s", reply.Status)
}

// explained is a program's own account of why it is unhealthy.
type explained string

func (e explained) Error() string { return string(e) }

// explanation reads etcd's answer and Kubernetes' list of checks. Other answers, as kube-proxy's, hold only the time.
func explanation(body []byte) string {
	var etcd struct{ Reason string }
	if json.Unmarshal(body, &etcd) == nil {
		return etcd.Reason
	}
	var failed []string
	for line := range strings.Lines(string(body)) {
		if check, found := strings.CutPrefix(strings.TrimSpace(line), "[-]"); found {
			failed = append(failed, strings.TrimSuffix(check, ": reason withheld"))
		}
	}
	return strings.Join(failed, ", ")
}
