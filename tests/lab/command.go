package lab

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"leadline/lib/base/disk"
)

// commandLimit is for commands that take a second or so on an idle host.
const commandLimit = 3 * time.Minute

// Command prepares a program to run in the switch's namespace and the caller's
// directory, with Juju's client pointed at the lab and the built tools on PATH.
func (l *Lab) Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "nsenter", append([]string{"--net=" + namespacePath(switchName), "--", name}, args...)...)
	// The caller's own controllers, clusters and proxies mean nothing here.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		key, _, _ := strings.Cut(strings.ToUpper(entry), "=")
		return strings.HasPrefix(key, "JUJU_") || strings.HasPrefix(key, "XDG_") || strings.HasSuffix(key, "_PROXY") || key == "SSH_AUTH_SOCK"
	})
	cmd.Env = append(cmd.Env,
		"HOME="+l.path("home"),
		"JUJU_DATA="+l.jujuData(),
		"KUBECONFIG="+l.kubeconfigPath(),
		"LEADLINE_BUILD="+l.build,
		"PATH="+strings.Join([]string{l.path("bin"), l.Built("tools", "bin"), l.build, os.Getenv("PATH"), "/usr/sbin"}, ":"),
	)
	cmd.WaitDelay = time.Second
	return cmd
}

// Shell prepares a root login shell on a machine: for one command, or interactive if that is empty.
func (l *Lab) Shell(ctx context.Context, id ID, command string) (*exec.Cmd, error) {
	s, err := l.running()
	if err != nil {
		return nil, err
	}
	m, err := s.machine(id)
	if err != nil {
		return nil, err
	}
	if command == "" {
		return l.enter(ctx, m, "bash", "--login")
	}
	return l.enter(ctx, m, "bash", "--login", "-c", command)
}

func (l *Lab) jujuData() string { return l.path("home", "juju") }

func (l *Lab) kubeconfigPath() string { return l.path("home", ".kube", "config") }

func (l *Lab) juju(ctx context.Context, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, commandLimit)
	defer cancel()
	return output(l.Command(ctx, "juju", args...))
}

// installWrappers writes what stands first on Command's PATH.
func (l *Lab) installWrappers() error {
	const ssh = `#!/bin/sh
# Machines come and go at the same addresses, so their host keys are not kept.
exec "/usr/bin/${0##*/}" -F /dev/null -i "${0%/*}/../ssh-key" -o StrictHostKeyChecking=no \
	-o UserKnownHostsFile=/dev/null -o LogLevel=ERROR -o KexAlgorithms=curve25519-sha256 "$@"
`
	const kubectl = `#!/bin/sh
# Fetches the cluster's kubeconfig, unless the caller has brought another or needs none.
case " $* " in
*" --kubeconfig"* | *" --client"*) ;;
*) [ "$KUBECONFIG" != "$HOME/.kube/config" ] || "$LEADLINE_BUILD/lab" kubeconfig >/dev/null </dev/null || exit ;;
esac
exec "$LEADLINE_BUILD/tools/bin/kubectl" "$@"
`
	for name, script := range map[string]string{"ssh": ssh, "scp": ssh, "kubectl": kubectl} {
		if err := disk.Write(l.path("bin", name), []byte(script), disk.Executable); err != nil {
			return err
		}
	}
	return nil
}

// run runs a program on the host.
func run(ctx context.Context, stdin, name string, args ...string) error {
	ctx, cancel := context.WithTimeout(ctx, commandLimit)
	defer cancel()
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Stdin = strings.NewReader(stdin + "\n")
	_, err := output(cmd)
	return err
}

// output returns what cmd printed on stdout; an error carries its last words.
func output(cmd *exec.Cmd) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		args := cmd.Args[slices.Index(cmd.Args, "--")+1:]
		return "", fmt.Errorf("cannot run %.80s: %w: %s", strings.Join(args, " "), err, lastLines(stdout.String()+stderr.String()))
	}
	return stdout.String(), nil
}

func lastLines(text string) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-15):], "\n")
}
