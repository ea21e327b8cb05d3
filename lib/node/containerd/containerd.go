// Package containerd drives a node's container runtime through ctr, its own
// client, which is in the payload and so need not be linked into the charms.
package containerd

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
	"leadline/lib/machine/host"
)

// Where containerd keeps things, and the namespace of kubelet's containers in it.
const (
	Root      = "/var/lib/containerd"
	State     = "/run/containerd"
	Socket    = State + "/containerd.sock"
	Namespace = "k8s.io"
)

// The snapshotters. Native copies each image and container whole.
const (
	Overlayfs = "overlayfs"
	Native    = "native"
)

const (
	// sumLabel tells an image from another build with the same name.
	sumLabel = "leadline.local/sum"
	// pinned keeps kubelet from collecting an image that no registry has.
	pinned        = "io.cri-containerd.pinned=pinned"
	importsAtOnce = 3
	callTimeout   = 5 * time.Minute
)

// Client calls one unit's containerd.
type Client struct{ Paths layout.Paths }

// Snapshotter returns how containerd stores layers here. Once it has stored an image either way, it keeps to that.
func (c Client) Snapshotter() string {
	for _, snapshotter := range []string{Overlayfs, Native} {
		if disk.Exists(c.Paths.Host(Root, "io.containerd.snapshotter.v1."+snapshotter, "metadata.db")) {
			return snapshotter
		}
	}
	if host.RefusesOverlay(c.Paths.Host(Root)) {
		return Native
	}
	return Overlayfs
}

// Load imports those of the images that containerd lacks, in whole or in part. It returns
// those that were lacking, and none if containerd would not say.
func (c Client) Load(ctx context.Context, images []agentapi.Image) (lacking []string, err error) {
	snapshotter := "--snapshotter=" + c.Snapshotter()
	check := []string{"images", "check", snapshotter, "--quiet"}
	for _, image := range images {
		check = append(check, fmt.Sprintf("name==%q,labels.%q==%q", image.Ref, sumLabel, image.SHA256))
	}
	// One damaged image fails the check, which still names the others.
	whole, err := c.run(ctx, check...)
	sure := err == nil || len(whole) > 0

	var imports errgroup.Group
	imports.SetLimit(importsAtOnce)
	for _, image := range images {
		if !slices.Contains(whole, image.Ref) {
			if sure {
				lacking = append(lacking, image.Ref)
			}
			imports.Go(func() error {
				_, err := c.run(ctx, "images", "import", snapshotter, "--local", "--label", pinned, "--label", sumLabel+"="+image.SHA256, image.File)
				return err
			})
		}
	}
	return lacking, imports.Wait()
}

// EndContainers kills every container.
func (c Client) EndContainers(ctx context.Context) error {
	tasks, err := c.run(ctx, "tasks", "list", "--quiet")
	if err == nil && len(tasks) > 0 {
		_, err = c.run(ctx, append([]string{"tasks", "delete", "--force"}, tasks...)...)
	}
	return err
}

// run returns the words that ctr prints, also when it fails.
func (c Client) run(ctx context.Context, args ...string) ([]string, error) {
	return c.runFor(ctx, callTimeout, args...)
}

func (c Client) runFor(ctx context.Context, limit time.Duration, args ...string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var stderr bytes.Buffer
	command := exec.CommandContext(ctx, c.Paths.Program("ctr"), append([]string{"--address", c.Paths.Host(Socket), "--namespace", Namespace}, args...)...)
	command.Stderr = &stderr
	stdout, err := command.Output()
	if err != nil {
		// Its last line is the error. Those before are logs, with the time in them.
		said := strings.Split(strings.TrimSpace(stderr.String()), "\n")
		err = fmt.Errorf("%s (%w)", strings.TrimPrefix(said[len(said)-1], "ctr: "), err)
	}
	return strings.Fields(string(stdout)), err
}
