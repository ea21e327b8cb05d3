package node

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"leadline/lib/disk"
	"leadline/lib/flags"
	"leadline/lib/options"
	"leadline/lib/stored"
	"leadline/lib/supervisor"
)

const (
	containerdRoot   = "/var/lib/containerd"
	containerdBlobs  = containerdRoot + "/io.containerd.content.v1.content/blobs/sha256"
	containerdState  = "/run/containerd"
	containerdSocket = containerdState + "/containerd.sock"
	importsAtOnce    = 3
	// containerdConfig takes the sandbox image and two switches. None is a user's text.
	containerdConfig = `version = 3

[plugins.'io.containerd.cri.v1.images'.pinned_images]
sandbox = %q

[plugins.'io.containerd.cri.v1.images'.registry]
config_path = '/etc/containerd/certs.d'

[plugins.'io.containerd.cri.v1.runtime']
restrict_oom_score_adj = %t

[plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.runc]
runtime_type = 'io.containerd.runc.v2'

[plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.runc.options]
SystemdCgroup = %t
`
)

// RunRuntime is the step that runs containerd, with the payload's images, and
// kube-proxy, through which the gate reaches a Service.
func (n *Node) RunRuntime(ctx context.Context) error {
	proxy, err := n.kubeProxy()
	if err != nil {
		return err
	}
	if err := n.InstallTool(n.Paths.Program("ctr"), map[string]string{"CONTAINERD_NAMESPACE": "k8s.io"}); err != nil {
		return err
	}
	running := n.Services.Ensure(ctx, n.containerd(), proxy)
	if !flags.Serves(running) {
		return running
	}
	if err := n.importImages(ctx); err != nil {
		return err
	}
	return running
}

func (n *Node) containerd() supervisor.Service {
	pause, _ := n.Payload.Image("pause")
	config := n.Paths.Config("containerd.toml")
	service := n.Service(Containerd)
	service.Args = options.Args{{Name: "config", Value: config}}
	service.Files = []supervisor.File{{
		Path:    config,
		Content: fmt.Sprintf(containerdConfig, pause.Ref, !n.machine().CanSetOOMScore(), n.machine().CgroupDriver() == "systemd"),
	}}
	service.Health = supervisor.Health{Socket: n.Paths.Host(containerdSocket)}
	service.Env = map[string]string{"PATH": filepath.Dir(service.Program) + ":/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
	// Only image pulls go through the model's proxy, and not those from inside the cluster.
	if proxy := n.Proxy; proxy.HTTP != "" || proxy.HTTPS != "" {
		service.Env["HTTP_PROXY"], service.Env["HTTPS_PROXY"] = proxy.HTTP, proxy.HTTPS
		service.Env["NO_PROXY"] = strings.Join([]string{n.Cluster.PodRange.String(), n.Cluster.ServiceRange.String(), proxy.Exceptions}, ",")
	}
	return service
}

// imported records the images of a payload that containerd has taken.
type imported struct {
	Payload string `json:"payload"`
	// Manifests are their SHA-256 sums.
	Manifests []string `json:"manifests,omitempty"`
}

// importImages loads the payload's images, pinned so that kubelet never collects them.
// Asking containerd is slow, so it is asked only after a reboot, or when its store lacks one.
func (n *Node) importImages(ctx context.Context) error {
	file := n.Paths.State("images.json")
	last, _, err := stored.Load[imported](file)
	lost := func(sum string) bool { return !disk.Exists(n.Paths.Host(containerdBlobs, sum)) }
	if err != nil || last.Payload == n.Payload.ID && n.Event != "start" && !slices.ContainsFunc(last.Manifests, lost) {
		return err
	}
	now := imported{Payload: n.Payload.ID}
	if last.Payload == now.Payload {
		if now.Manifests, err = n.manifests(ctx); err != nil {
			return err
		}
	}
	if len(now.Manifests) < len(n.Payload.Images) || slices.ContainsFunc(now.Manifests, lost) {
		var imports errgroup.Group
		imports.SetLimit(importsAtOnce)
		for _, image := range n.Payload.Images {
			imports.Go(func() error {
				_, err := n.ctr(ctx, "images", "import", "--local", "--label", "io.cri-containerd.pinned=pinned", filepath.Join(n.Payload.Dir, image.Path))
				return err
			})
		}
		if err := imports.Wait(); err != nil {
			return err
		}
		if now.Manifests, err = n.manifests(ctx); err != nil {
			return err
		}
	}
	return stored.Save(file, now)
}

// manifests returns the sums of those of the payload's images that containerd knows by name.
func (n *Node) manifests(ctx context.Context) (sums []string, err error) {
	list := []string{"images", "list"}
	for _, image := range n.Payload.Images {
		list = append(list, "name=="+image.Ref)
	}
	table, err := n.ctr(ctx, list...)
	for _, word := range table {
		if sum, found := strings.CutPrefix(word, "sha256:"); found {
			sums = append(sums, sum)
		}
	}
	return sums, err
}

// ctr runs containerd's client and returns the words that it prints.
func (n *Node) ctr(ctx context.Context, args ...string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var stderr bytes.Buffer
	command := exec.CommandContext(ctx, n.Paths.Program("ctr"), append([]string{"--address", n.Paths.Host(containerdSocket), "--namespace", "k8s.io"}, args...)...)
	command.Stderr = &stderr
	stdout, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("cannot run ctr %s %s: %s: %w", args[0], args[1], bytes.TrimSpace(stderr.Bytes()), err)
	}
	return strings.Fields(string(stdout)), nil
}
