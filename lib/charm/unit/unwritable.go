package unit

import (
	"regexp"

	"leadline/lib/base/reason"
	"leadline/lib/machine/diagnose"
)

// failedWrite takes the first path, since the later ones are temporary names that differ each time.
var failedWrite = regexp.MustCompile(`\b(?:write|link|symlink|mkdir|open|chmod|rename|remove) (/[^\s:]+)[: ].*?` +
	`(read-only file system|no space left on device|disk quota exceeded|operation not permitted|input/output error)`)

// nameFailedWrite turns an unexpected error that is a refused write, in whatever step, into a cause with a fix.
func nameFailedWrite(cause *reason.Reason) *reason.Reason {
	if cause == nil || cause.Code != reason.Unexpected {
		return cause
	}
	match := failedWrite.FindStringSubmatch(cause.Summary)
	if match == nil {
		return cause
	}
	path, why, fix := match[1], match[2], "free some space"
	switch why {
	case "read-only file system":
		fix = "remount it read-write"
	case "operation not permitted":
		fix = "check it with lsattr"
	case "input/output error":
		fix = "check the disk"
	}
	return reason.Blocked(diagnose.CodeUnwritable, "cannot write %s: %s", path, why).WithFix("%s", fix)
}
