package firewall

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"leadline/lib/base/family"
)

// backend is one of the two iptables programs. Each has rules of its own in the
// kernel, and a packet must pass both.
type backend string

const (
	overNFT backend = "iptables-nft"
	legacy  backend = "iptables-legacy"
)

// of returns the same back end's program for a family.
func (b backend) of(f family.Family) backend {
	_, kind, _ := strings.Cut(string(b), "-")
	return backend(command(f) + "-" + kind)
}

func command(f family.Family) string { return family.Pick(f, "iptables", "ip6tables") }

// defaultBackend returns the one that the name "iptables" stands for.
func defaultBackend() backend {
	path, _ := exec.LookPath("iptables")
	if target, _ := filepath.EvalSymlinks(path); strings.Contains(filepath.Base(target), "legacy") {
		return legacy
	}
	return overNFT
}

// label returns the command with which an operator sees the back end's rules.
func (b backend) label() string {
	if b.of(family.IPv4) == defaultBackend() {
		name, _, _ := strings.Cut(string(b), "-")
		return name
	}
	return string(b)
}

func (b backend) installed() bool {
	_, err := exec.LookPath(string(b))
	return err == nil
}

// save lists all tables in one call, where go-iptables would take one a chain.
func (b backend) save(ctx context.Context) ([]savedTable, error) {
	text, err := run(ctx, "", string(b)+"-save")
	if err != nil {
		return nil, err
	}
	return parseSave(text)
}

// UsesLegacy reports whether the legacy back end has any table.
func UsesLegacy() bool { return len(legacyTables(family.IPv4)) > 0 }

// legacyTables asks the kernel, since running the legacy program would create them.
func legacyTables(f family.Family) []string {
	names, _ := os.ReadFile("/proc/thread-self/net/" + family.Pick(f, "ip", "ip6") + "_tables_names") // Absent until the module is loaded.
	return strings.Fields(string(names))
}

func run(ctx context.Context, stdin, program string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdin, cmd.Stderr, cmd.WaitDelay = strings.NewReader(stdin), &stderr, time.Second
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("cannot run %s: %w: %s", program, err, bytes.TrimSpace(stderr.Bytes()))
	}
	return string(out), nil
}
