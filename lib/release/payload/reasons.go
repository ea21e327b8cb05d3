package payload

import (
	"errors"
	"syscall"

	"leadline/lib/base/reason"
)

// Why a payload cannot be used. These reasons have no fix: only the caller
// knows the application that `juju attach-resource` must name.
const (
	// CodeMissing is a resource that was never attached.
	CodeMissing reason.Code = "payload-missing"
	// CodeEmpty is a file of no bytes.
	CodeEmpty reason.Code = "payload-empty"
	// CodeCutShort is an archive that ends early.
	CodeCutShort reason.Code = "payload-cut-short"
	// CodeHTML is a web page that was saved in place of the archive.
	CodeHTML reason.Code = "payload-html"
	// CodeInvalid is any other file that is not a payload.
	CodeInvalid reason.Code = "payload-invalid"
	// CodeWrongArch is a payload for another architecture.
	CodeWrongArch reason.Code = "payload-wrong-arch"
	// CodeWrongCharm is another charm's payload.
	CodeWrongCharm reason.Code = "payload-wrong-charm"
	// CodeBadSum is content that differs from its checksum.
	CodeBadSum reason.Code = "payload-bad-sum"
	// CodeTooLarge is a payload past MaxSize or MaxManifestSize.
	CodeTooLarge reason.Code = "payload-too-large"
	// CodeDiskFull is a disk with no room for the payload. Attaching another does not mend it.
	CodeDiskFull reason.Code = "payload-disk-full"
)

// maxSummary leaves room in a status for the command that attaches a resource.
const maxSummary = 49

// Missing is the reason for a resource that was never attached.
func Missing() *reason.Reason {
	return refuse(CodeMissing, "payload is missing")
}

func refuse(code reason.Code, format string, args ...any) *reason.Reason {
	r := reason.Blocked(code, format, args...)
	r.Detail, r.Summary = r.Summary, reason.Cut(r.Summary, maxSummary)
	return r
}

func invalid(format string, args ...any) *reason.Reason {
	return refuse(CodeInvalid, "payload is not a Leadline archive").WithDetail(format, args...)
}

// explainFullDisk turns a lack of space into its reason, and keeps any other error.
func explainFullDisk(err error) error {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return refuse(CodeDiskFull, "disk is too full to unpack the payload").WithDetail("%v", err)
	}
	return err
}
