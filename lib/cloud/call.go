package cloud

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/net/http/httpproxy"

	"leadline/lib/base/loop"
	"leadline/lib/base/reason"
)

const (
	// The time-outs are short because a hook holds its machine's lock.
	dialTimeout    = 4 * time.Second
	requestTimeout = 20 * time.Second
	firstPause     = 200 * time.Millisecond
	longestPause   = 3 * time.Second
	attempts       = 5
)

// Retry repeats a call, with growing pauses, while the cloud is busy.
func Retry(ctx context.Context, call func() error) error {
	for attempt := 0; ; attempt++ {
		err := call()
		if err == nil || reason.Of(err).Code != CodeBusy || attempt == attempts-1 || !Pause(ctx, attempt) {
			return err
		}
	}
}

// Pause waits before another attempt, the longer the more there have been. It reports whether ctx outlived that.
func Pause(ctx context.Context, attempt int) bool {
	return loop.Sleep(ctx, min(firstPause<<min(attempt, attempts), longestPause))
}

// Pages gathers a listing. Fetch is given the token of a page, empty for the
// first, and returns that of the next, empty after the last.
func Pages[T any](fetch func(token string) (items []T, next string, err error)) ([]T, error) {
	var all []T
	seen := map[string]bool{}
	for token := ""; !seen[token]; {
		seen[token] = true
		items, next, err := fetch(token)
		if err != nil {
			return nil, err
		}
		if all, token = append(all, items...), next; next == "" {
			return all, nil
		}
	}
	return nil, reason.Blocked(CodeFailed, "the cloud's API gives the same page again and again").WithFix("check option endpoint")
}

// Client returns the HTTP client for the cloud's API.
func (c Credentials) Client() (*http.Client, error) {
	config := &tls.Config{InsecureSkipVerify: c.SkipVerify}
	if len(c.CACertificates) > 0 {
		var err error
		if config.RootCAs, err = x509.SystemCertPool(); err != nil {
			return nil, err
		}
		for _, certificate := range c.CACertificates {
			if !config.RootCAs.AppendCertsFromPEM([]byte(certificate)) {
				return nil, c.Invalid("ca-cert is no PEM certificate")
			}
		}
	}
	proxy := (&httpproxy.Config{HTTPProxy: c.Proxy.HTTP, HTTPSProxy: c.Proxy.HTTPS, NoProxy: c.Proxy.Exceptions}).ProxyFunc()
	return &http.Client{Timeout: requestTimeout, Transport: &http.Transport{
		Proxy:               func(request *http.Request) (*url.URL, error) { return proxy(request.URL) },
		DialContext:         (&net.Dialer{Timeout: dialTimeout}).DialContext,
		TLSClientConfig:     config,
		TLSHandshakeTimeout: dialTimeout,
	}}, nil
}
