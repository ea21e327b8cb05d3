package supervisor

import (
	"encoding/json"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	errorLine = regexp.MustCompile(`^[EF]\d{4} |^(?i:error|fatal|panic)\b|^flag (provided but|needs an)|^invalid .*value|^containerd: |"level":"(fatal|panic|error)"|level=(fatal|error)`)
	// routine is what kubelet and kube-proxy log as errors while all is well, as after each pod that goes.
	routine = regexp.MustCompile(`"Failed to get status for pod"|"ContainerStatus from runtime service failed".*NotFound|"failed to read memory cgroup (config|limits) for the pod"|` +
		`"Server rejected event|Error proxying data|nodePortAddresses is unset`)
	// preamble is what comes before the words in klog's lines and cobra's.
	preamble = regexp.MustCompile(`^([IWEF]\d{4} [\d:.]+ +\d+ [^ ]+\] |Error: )`)
	errField = regexp.MustCompile(`\berr(?:or)?=("(?:[^"\\]|\\.)*")`)
)

func isError(line string) bool { return errorLine.MatchString(line) && !routine.MatchString(line) }

// lastError picks the line of a log that says why a program ended, and strips
// it down to that.
func lastError(lines []string) string {
	var last string
	for _, line := range slices.Backward(lines) {
		if isError(line) {
			return words(line)
		}
		if last == "" {
			last = strings.TrimSpace(line)
		}
	}
	return words(last)
}

func words(line string) string {
	var entry struct{ Msg, Error string }
	if json.Unmarshal([]byte(line), &entry) == nil && entry.Msg != "" {
		return strings.TrimSuffix(entry.Msg+": "+entry.Error, ": ")
	}
	if field := errField.FindStringSubmatch(line); field != nil {
		// Kubernetes names a program that it lacks outside the error.
		if message, err := strconv.Unquote(field[1]); err == nil && !strings.HasPrefix(message, exec.ErrNotFound.Error()) {
			return message
		}
	}
	return strings.TrimSpace(preamble.ReplaceAllString(line, ""))
}
