package unit

import (
	"cmp"

	"leadline/lib/base/reason"
	"leadline/lib/machine/diagnose"
)

// nameFailedWrite turns an unexpected error that is a refused write, in whatever step, into a cause with a fix.
func nameFailedWrite(cause *reason.Reason) *reason.Reason {
	if cause == nil || cause.Code != reason.Unexpected {
		return cause
	}
	return cmp.Or(diagnose.FailedWrite(cause.Summary), cause)
}
