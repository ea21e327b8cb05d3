package diagnose

import (
	"regexp"

	"leadline/lib/base/reason"
)

// failedWrite takes the first path, since the later ones are temporary names that differ each time.
var failedWrite = regexp.MustCompile(`\b(?:write|link|symlink|mkdir|open|chmod|rename|remove|unlinkat|listen unix) (/[^\s:]+)[: ].*?` +
	`(read-only file system|no space left on device|disk quota exceeded|operation not permitted|input/output error)`)

// FailedWrite returns the cause if an error's text tells of a write that the machine refused, and else nil.
func FailedWrite(text string) *reason.Reason {
	match := failedWrite.FindStringSubmatch(text)
	if match == nil {
		return nil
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
	return reason.Blocked(CodeUnwritable, "cannot write %s: %s", path, why).WithFix("%s", fix)
}
