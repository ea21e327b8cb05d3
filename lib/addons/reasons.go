package addons

import (
	"errors"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"leadline/lib/base/reason"
)

const (
	// CodeInvalid is a manifest that cannot be read. Nothing of it is applied.
	CodeInvalid reason.Code = "addon-invalid"
	// CodeKept is an object that has left the add-ons and stays, since data would go with it.
	CodeKept reason.Code = "addon-kept"
	// CodePending is a resource that the cluster cannot take yet.
	CodePending reason.Code = "addon-pending"
	// CodeRefused is a resource that the cluster will not take as it is.
	CodeRefused reason.Code = "addon-refused"
	// CodeUnknownKind is a kind that neither Kubernetes nor a CRD defines.
	CodeUnknownKind reason.Code = "addon-unknown-kind"
	// CodeVersionGone is a kind that is served, but not under this API version.
	CodeVersionGone reason.Code = "addon-api-version"
)

var gotValue = regexp.MustCompile(`, got .*`)

// causeOf says whether an error about one object will pass by itself.
func causeOf(r ref, err error) *reason.Reason {
	if cause, ok := errors.AsType[*reason.Reason](err); ok {
		return cause
	}
	status, answered := errors.AsType[*apierrors.StatusError](err)
	if !answered {
		return reason.Waiting(CodePending, "%s: %v", r, err)
	}
	message, details := status.ErrStatus.Message, status.ErrStatus.Details
	switch {
	// The server reports an object that does not fit its schema as its own failure.
	case strings.HasPrefix(message, "failed to create typed patch object"):
		// What it got is Go syntax, and may be a Secret's value.
		return reason.Blocked(CodeRefused, "%s is refused: %s", r, gotValue.ReplaceAllString(after(message, "): "), ""))
	case strings.HasPrefix(message, "failed to convert new object"):
		return reason.Blocked(CodeRefused, "%s is refused: %s", r, after(after(message, "unstructured object to "), ": "))
	case apierrors.IsNotFound(err) && details != nil && details.Kind == "namespaces":
		return reason.Blocked(CodeRefused, "%s needs namespace %s", r, details.Name).WithFix("add it to the manifest")
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return reason.Waiting(CodePending, "%s waits for its old namespace to go", r)
	case apierrors.IsForbidden(err) && isTransient(message):
		return reason.Waiting(CodePending, "%s: %s", r, after(message, " is forbidden: "))
	case apierrors.IsInvalid(err), apierrors.IsForbidden(err), apierrors.IsBadRequest(err), apierrors.IsRequestEntityTooLargeError(err):
		return reason.Blocked(CodeRefused, "%s is refused: %s", r, after(after(message, " is invalid: "), " is forbidden: "))
	}
	return reason.Waiting(CodePending, "%s: %s", r, after(message, "Internal error occurred: "))
}

// isTransient recognises the refusals that only mean that a controller has yet to catch up.
func isTransient(message string) bool {
	return strings.Contains(message, `serviceaccount "default" not found`) ||
		strings.Contains(message, "not yet ready to handle request") ||
		strings.Contains(message, "status unknown for quota") ||
		strings.Contains(message, "custom resource definition is terminating")
}

// after drops the part of a server's message that repeats the object's name.
func after(message, mark string) string {
	if _, rest, found := strings.Cut(message, mark); found {
		return rest
	}
	return message
}
