package fetch

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"syscall"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"leadline/lib/base/reason"
	"leadline/lib/release/payload"
)

const (
	// CodeUnreachable is a catalog's server that does not answer, or fails.
	CodeUnreachable reason.Code = "catalog-unreachable"
	// CodeUntrusted is a server whose certificate cannot be verified, or that has none.
	CodeUntrusted reason.Code = "catalog-untrusted"
	// CodeDenied is a server that refuses the login, or wants one.
	CodeDenied reason.Code = "catalog-denied"
	// CodeAbsent is a server that has no such catalog or payload.
	CodeAbsent reason.Code = "catalog-absent"
)

func statusOf(err error) int {
	if refusal, ok := errors.AsType[*transport.Error](err); ok {
		return refusal.StatusCode
	}
	return 0
}

// explain turns the failure to get something into its reason.
func (c Client) explain(what string, err error) error {
	if _, named := errors.AsType[*reason.Reason](err); named || err == nil {
		return err
	}
	host := c.Source.Host()
	_, unknownCA := errors.AsType[x509.UnknownAuthorityError](err)
	badCert, unverified := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	// The registry library tries HTTP beside HTTPS, so that refusal tells least.
	network, failed := errors.AsType[*net.OpError](err)

	var cause *reason.Reason
	switch status := statusOf(err); {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		cause = reason.Blocked(CodeDenied, "%s denies access to %s", host, what).WithFix("check the secret in catalog-credentials")
	case status == http.StatusNotFound:
		cause = reason.Blocked(CodeAbsent, "%s does not have %s", host, what).WithFix("publish it, or correct the option catalog")
	case status != 0:
		cause = reason.Waiting(CodeUnreachable, "%s answers %d %s for %s", host, status, http.StatusText(status), what)
	case unknownCA:
		cause = reason.Blocked(CodeUntrusted, "the CA of %s is unknown", host).WithFix("add ca-cert to the secret in catalog-credentials")
	case unverified:
		cause = reason.Blocked(CodeUntrusted, "%s is not trusted: %v", host, badCert.Err)
	case errors.Is(err, syscall.ENOSPC):
		cause = reason.Blocked(payload.CodeDiskFull, "the disk is too full for %s", what).WithFix("make room in /var/lib/leadline")
	case failed:
		cause = reason.Waiting(CodeUnreachable, "cannot get %s from %s: %s", what, host, networkCause(network))
	case notTLS, errors.Is(err, http.ErrSchemeMismatch), c.Source.IsURL() && errors.Is(err, errPlainHTTP):
		cause = reason.Blocked(CodeUntrusted, "%s serves %s without TLS", host, what).WithFix("a catalog needs HTTPS")
	default:
		cause = reason.Waiting(CodeUnreachable, "cannot get %s from %s: %v", what, host, innermost(err))
	}
	return cause.WithDetail("%v", err)
}

// networkCause leaves out the local port, which would make each failure look new.
func networkCause(failure *net.OpError) string {
	if failure.Op == "proxyconnect" {
		return fmt.Sprintf("the model's proxy: %v", innermost(failure))
	}
	if lookup, ok := errors.AsType[*net.DNSError](failure); ok && lookup.IsNotFound {
		return "no such host"
	}
	return innermost(failure).Error()
}

func innermost(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}
