package containerd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"leadline/lib/agent/agentapi"
	"leadline/lib/release/payload"
)

const (
	// archiveLabel holds the stamp of the operator's archive that an image came from.
	archiveLabel = "leadline.local/archive"
	// archiveTimeout allows for tens of gigabytes on a slow disk.
	archiveTimeout = time.Hour
)

// Import loads the operator's archive, which may be compressed, and keeps kubelet from collecting its images. It returns their names.
func (c Client) Import(ctx context.Context, archive agentapi.Archive) ([]string, error) {
	_, err := c.runFor(ctx, archiveTimeout,
		"images", "import", "--snapshotter="+c.Snapshotter(), "--label", pinned, "--label", archiveLabel+"="+archive.Stamp, archive.File)
	if err != nil {
		return nil, err
	}
	names, err := c.Imported(ctx, archive)
	if err == nil && len(names) == 0 {
		err = errors.New("it has no named image for this architecture")
	}
	return names, err
}

// Imported names the images of an archive that containerd has whole.
func (c Client) Imported(ctx context.Context, archive agentapi.Archive) ([]string, error) {
	names, err := c.run(ctx, "images", "check", "--snapshotter="+c.Snapshotter(), "--quiet", fmt.Sprintf("labels.%q==%q", archiveLabel, archive.Stamp))
	// containerd makes up the first two kinds of name, and the payload's own images take the third back.
	return slices.DeleteFunc(names, func(name string) bool {
		return strings.HasPrefix(name, "sha256:") || strings.HasPrefix(name, "import-") || strings.HasPrefix(name, payload.Registry+"/")
	}), err
}

// Unpin lets kubelet collect the images of earlier archives, once no pod uses them and the disk fills.
func (c Client) Unpin(ctx context.Context, current agentapi.Archive) error {
	pin, _, _ := strings.Cut(pinned, "=")
	names, err := c.run(ctx, "images", "list", "--quiet", fmt.Sprintf("labels.%[1]q,labels.%[1]q!=%q", archiveLabel, current.Stamp))
	for _, name := range names {
		if err == nil {
			_, err = c.run(ctx, "images", "label", "--", name, pin+"=", archiveLabel+"=")
		}
	}
	return err
}
