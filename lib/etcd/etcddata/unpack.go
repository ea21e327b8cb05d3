package etcddata

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"leadline/lib/base/reason"
	"leadline/lib/etcd/etcdadmin"
)

const unpackTimeout = 15 * time.Minute

// Seed is what a new cluster of one member is made from.
type Seed struct {
	// File is a snapshot or, if Raw, a member's database file, which has no sum.
	File string
	Raw  bool
	// Name and PeerURL are the member's.
	Name, PeerURL string
	// Token makes the cluster's ID differ from every earlier one.
	Token string
	// Bump is added to the revision, and all before that counts as compacted, so
	// that no client can resume a watch from what it had cached.
	Bump int64
	// Users replace those in the file, so that no right comes back with it.
	Users etcdadmin.Users
}

// Unpacker makes a data folder from a seed.
type Unpacker func(ctx context.Context, seed Seed, dataDir string) error

// Etcdutl returns the Unpacker that runs etcd's own tool.
func Etcdutl(program string) Unpacker {
	return func(ctx context.Context, seed Seed, dataDir string) error {
		ctx, cancel := context.WithTimeout(ctx, unpackTimeout)
		defer cancel()
		command := exec.CommandContext(ctx, program, "snapshot", "restore",
			"--data-dir="+dataDir,
			"--name="+seed.Name,
			"--initial-cluster="+seed.Name+"="+seed.PeerURL,
			"--initial-advertise-peer-urls="+seed.PeerURL,
			"--initial-cluster-token="+seed.Token,
			fmt.Sprintf("--bump-revision=%d", seed.Bump), "--mark-compacted",
			fmt.Sprintf("--skip-hash-check=%t", seed.Raw),
			"--", seed.File)
		command.Env = []string{"PATH=" + os.Getenv("PATH")}
		output, err := command.CombinedOutput()
		if err == nil {
			return replaceUsers(databaseIn(dataDir), seed.Users)
		}
		lines := strings.Split(strings.TrimSpace(string(output)), "\n")
		return fmt.Errorf("cannot unpack %s: %w: %s", seed.File, err, reason.Cut(lines[len(lines)-1], 2*reason.MaxLine))
	}
}
