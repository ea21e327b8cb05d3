package cloud

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/net/http/httpproxy"

	"leadline/lib/reason"
)

const (
	// CodeRejected is credentials that the cloud does not accept.
	CodeRejected reason.Code = "cloud-credentials-rejected"
	// CodeForbidden is a permission that the credentials lack.
	CodeForbidden reason.Code = "cloud-permission-missing"
	// CodeUnreachable is an API that does not answer.
	CodeUnreachable reason.Code = "cloud-unreachable"
	// CodeBusy is an API that asks to be called later.
	CodeBusy reason.Code = "cloud-busy"
	// CodeFailed is any other refusal, or a reply that cannot be read.
	CodeFailed reason.Code = "cloud-call-failed"
	// CodeCannotRepair is a layout of the cloud that a repair cannot mend.
	CodeCannotRepair reason.Code = "cloud-cannot-repair"
	// CodeNotPrepared is something that the cloud's controller manager needs and the cloud lacks.
	CodeNotPrepared reason.Code = "cloud-not-prepared"
)

const (
	// The time-outs are short because a hook holds its machine's lock.
	dialTimeout    = 4 * time.Second
	requestTimeout = 20 * time.Second
	firstPause     = 200 * time.Millisecond
	longestPause   = 3 * time.Second
	attempts       = 5
)

// API names a cloud in the reasons for which a call to it fails.
type API string

// Rejected is the reason for credentials that the cloud does not accept.
func (a API) Rejected(said string) *reason.Reason {
	return reason.Blocked(CodeRejected, "%s rejects the credentials (%s)", a, said).WithFix("replace them").WithDetail("%s", said)
}

// Forbidden is the reason for a missing permission.
func (a API) Forbidden(permission, said string) *reason.Reason {
	return reason.Blocked(CodeForbidden, "the %s credentials lack permission %s", a, permission).WithFix("grant it").WithDetail("%s", said)
}

// Busy is the reason for a rate limit or a passing outage. Patiently tries again on it.
func (a API) Busy(said string) *reason.Reason {
	return reason.Waiting(CodeBusy, "the %s API asks to be called later (%s)", a, said).WithDetail("%s", said)
}

// Status is the reason for an HTTP status, where the cloud gives it no meaning of its own.
func (a API) Status(status int, permission, said string) *reason.Reason {
	switch {
	case status == http.StatusUnauthorized:
		return a.Rejected(said)
	case status == http.StatusForbidden:
		return a.Forbidden(permission, said)
	case status == http.StatusTooManyRequests || status >= http.StatusInternalServerError:
		return a.Busy(said)
	}
	return a.Failed(permission, errors.New(said))
}

// Failed is the reason for any other error of a call.
func (a API) Failed(call string, err error) *reason.Reason {
	if r, ok := errors.AsType[*reason.Reason](err); ok {
		return r
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		host, cause := failure.URL, failure.Err
		if parsed, err := url.Parse(failure.URL); err == nil {
			host = parsed.Host
		}
		for errors.Unwrap(cause) != nil {
			cause = errors.Unwrap(cause)
		}
		if failure.Timeout() {
			cause = errors.New("no answer")
		}
		return reason.Blocked(CodeUnreachable, "cannot reach the %s API at %s (%v)", a, host, cause).
			WithFix("check endpoint and proxy").WithDetail("%v", err)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return reason.Waiting(CodeUnreachable, "the %s API did not finish %s in time", a, call)
	}
	return reason.Blocked(CodeFailed, "%s: %s failed: %v", a, call, err).WithDetail("%v", err)
}

// NameTaken is the reason for something that has an Owner's name without its mark.
func (a API) NameTaken(kind, name string) *reason.Reason {
	return reason.Blocked(CodeCannotRepair, "%s %s %s is someone else's", a, kind, name).WithFix("rename or delete it")
}

// Patiently repeats a call, with growing pauses, while the cloud is busy.
func Patiently(ctx context.Context, call func() error) error {
	for attempt := 0; ; attempt++ {
		err := call()
		if err == nil || reason.Of(err).Code != CodeBusy || attempt == attempts-1 {
			return err
		}
		if Pause(ctx, attempt) != nil {
			return err
		}
	}
}

// Pause waits before another attempt, the longer the more there have been.
func Pause(ctx context.Context, attempt int) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(min(firstPause<<min(attempt, attempts), longestPause)):
		return nil
	}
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
