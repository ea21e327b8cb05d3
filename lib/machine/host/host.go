// Package host says what a Linux machine is, and whether it can be a node.
//
// A check returns nil, a blocked *reason.Reason, or a plain error when it could
// not look. Checks are cheap enough to repeat every few seconds.
package host

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/prometheus/procfs"
	"k8s.io/apimachinery/pkg/util/validation"

	"leadline/lib/base/reason"
)

// CodeHostname means that the machine's name cannot be a Node's name.
const CodeHostname reason.Code = "hostname-invalid"

// Machine is the machine whose files, /proc and /sys lie under Root.
type Machine struct{ Root string }

func (m Machine) path(parts ...string) string {
	return filepath.Join(m.Root, filepath.Join("/", filepath.Join(parts...)))
}

func (m Machine) proc() (procfs.FS, error) { return procfs.NewFS(m.path("proc")) }

// read returns a file's text without outer space, and "" when it cannot be read.
func (m Machine) read(parts ...string) string {
	data, _ := os.ReadFile(m.path(parts...))
	return strings.TrimSpace(string(data))
}

// link returns a symbolic link's target, and "" when it cannot be read.
func (m Machine) link(parts ...string) string {
	target, _ := os.Readlink(m.path(parts...))
	return target
}

func (m Machine) has(parts ...string) bool {
	_, err := os.Stat(m.path(parts...))
	return err == nil
}

// isUnder reports whether path lies inside dir, and is not dir itself.
func isUnder(path, dir string) bool {
	return strings.HasPrefix(path, filepath.Clean(dir)+"/")
}

// NodeName returns the name of the Node for a machine's host name.
func NodeName(hostname string) (string, error) {
	// The name is also the value of the label kubernetes.io/hostname.
	const longest = 63
	name := strings.TrimSuffix(strings.ToLower(strings.TrimSpace(hostname)), ".")
	var rule string
	switch {
	case strings.Contains(name, "_"):
		rule = "has an underscore, but a node's name allows only a-z 0-9 - ."
	case len(name) > longest:
		rule = "is over 63 characters"
	case len(validation.IsDNS1123Subdomain(name)) > 0:
		rule = "must be letters and digits, joined by - or ."
	default:
		return name, nil
	}
	return "", reason.Blocked(CodeHostname, "hostname %q %s", reason.Cut(hostname, 28), rule).
		WithFix("rename the machine").WithDetail("The host name is %q.", hostname)
}
