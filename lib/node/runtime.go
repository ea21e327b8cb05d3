package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"runtime"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/disk"
	"leadline/lib/base/flags"
	"leadline/lib/base/options"
	"leadline/lib/base/reason"
	"leadline/lib/charm/unit"
	"leadline/lib/kube"
	"leadline/lib/machine/supervisor"
	"leadline/lib/node/containerd"
	"leadline/lib/release/payload"
)

// CodeNoOverlay is a node whose disk makes containerd copy every image.
const CodeNoOverlay reason.Code = "overlayfs-missing"

// containerdConfig takes the snapshotter, the sandbox image and three switches. None is a user's text.
const containerdConfig = `version = 3

[plugins.'io.containerd.cri.v1.images']
snapshotter = %[1]q

[[plugins.'io.containerd.transfer.v1.local'.unpack_config]]
platform = 'linux/` + runtime.GOARCH + `'
snapshotter = %[1]q

[plugins.'io.containerd.cri.v1.images'.pinned_images]
sandbox = %q

[plugins.'io.containerd.cri.v1.images'.registry]
config_path = '/etc/containerd/certs.d'

[plugins.'io.containerd.cri.v1.runtime']
restrict_oom_score_adj = %t
disable_apparmor = %t

# Two programs fewer to run for each pod.
[plugins.'io.containerd.cri.v1.runtime'.cni]
use_internal_loopback = true

[plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.runc]
runtime_type = 'io.containerd.runc.v2'

[plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.runc.options]
SystemdCgroup = %t
`

// prepareRuntime lets a new node import its images while it waits to hear of the cluster, which takes many hooks.
func (n Node) prepareRuntime(ctx context.Context, payloads unit.Payloads, cluster flags.Optional[Cluster]) error {
	if cluster.Known || n.Enrolled() {
		return nil
	}
	return n.runRuntime(ctx, payloads, Cluster{})
}

// runRuntime runs containerd, and has the agent load the payload's
// images. It needs only the cluster's ranges, so it runs while the API is still on its way.
func (n Node) runRuntime(ctx context.Context, payloads unit.Payloads, cluster Cluster) error {
	active, snapshotter := payloads.Active, containerd.Client{Paths: n.Paths}.Snapshotter()
	if err := n.installClients(active, snapshotter); err != nil {
		return err
	}
	running := n.Services.Ensure(ctx, n.containerd(active, cluster, snapshotter))
	if !flags.Serves(running) {
		return running
	}
	_, err := n.UpdatePlan(ctx, func(plan *agentapi.Plan) {
		plan.Images = nil
		for _, image := range active.Images {
			if !needsImage(cluster, image.Name) {
				continue
			}
			plan.Images = append(plan.Images, agentapi.Image{Ref: image.Ref, File: filepath.Join(active.Dir, image.Path), SHA256: active.Sum(image.Path)})
		}
	})
	if err == nil && running == nil && snapshotter == containerd.Native {
		note := reason.Note(CodeNoOverlay, "no overlayfs, so pods start slowly").
			WithDetail("The file system of %s cannot hold its layers, so each image and container is a whole copy. Use ext4, XFS or ZFS 2.2 for a new node.", containerd.Root)
		note.Standing = true
		return note
	}
	return cmp.Or(err, running)
}

// needsImage leaves out those of the add-ons that are off, which are large and would slow every new node.
func needsImage(cluster Cluster, name string) bool {
	switch name {
	case kube.PoolControllerImage, kube.PoolSpeakerImage:
		return cluster.Pool
	case kube.IngressImage:
		return cluster.Ingress
	}
	return true
}

// installClients puts ctr on root's PATH, and crictl if the payload has it.
func (n Node) installClients(active *payload.Payload, snapshotter string) error {
	err := n.InstallTool(n.Paths.Program("ctr"), map[string]string{
		"CONTAINERD_NAMESPACE": containerd.Namespace, "CONTAINERD_SNAPSHOTTER": snapshotter,
		// Each command would warn of the setting that holds the registries' logins, which no operator can change.
		"CONTAINERD_SUPPRESS_DEPRECATION_WARNINGS": "true",
	})
	if err != nil || active.Sum("bin/crictl") == "" {
		return err
	}
	config := n.Paths.Config("crictl.yaml")
	return errors.Join(
		disk.Write(config, []byte("runtime-endpoint: unix://"+containerd.Socket+"\ntimeout: 10\n"), disk.Public),
		n.InstallTool(n.Paths.Program("crictl"), map[string]string{"CRI_CONFIG_FILE": config}))
}

// awaitImages reports on their import.
func (n Node) awaitImages(ctx context.Context) error {
	report, err := n.Await(ctx, func(r agentapi.Report) bool { return r.Images.Known })
	if err != nil {
		return err
	}
	if !report.Images.Known {
		return reason.Waiting(supervisor.CodeStarting, "containerd is importing the payload's images")
	}
	return n.Gravest(report.Images.Causes...)
}

func (n Node) containerd(active *payload.Payload, cluster Cluster, snapshotter string) supervisor.Service {
	pause, _ := active.Image("pause")
	config, m := n.Paths.Config("containerd.toml"), n.machine()
	service := n.Service(active, Containerd)
	service.Args = options.Args{{Name: "config", Value: config}}
	imports, logins := n.importLogins()
	service.Inputs = logins
	service.Files = []supervisor.File{{
		Path: config,
		Content: imports + fmt.Sprintf(containerdConfig, snapshotter, pause.Ref,
			!m.CanSetOOMScore(), m.InUserNamespace(), m.CgroupDriver() == "systemd"),
	}}
	service.Health = supervisor.Health{Socket: n.Paths.Host(containerd.Socket)}
	service.Env = map[string]string{"PATH": filepath.Dir(service.Program) + ":/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
	// Only image pulls go through the model's proxy, and not those from inside the cluster.
	maps.Copy(service.Env, n.Proxy.Environment(cluster.PodRanges().String(), cluster.ServiceRanges().String()))
	return service
}
