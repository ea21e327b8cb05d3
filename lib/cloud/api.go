package cloud

import (
	"context"
	"errors"
	"net/http"
	"net/url"

	"leadline/lib/base/reason"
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

// Busy is the reason for a rate limit or a passing outage. Retry tries again on it.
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
