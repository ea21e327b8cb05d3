package node

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"leadline/lib/juju"
	"leadline/lib/kube"
	"leadline/lib/kube/drain"
	"leadline/lib/kube/localstorage"
	"leadline/lib/machine/firewall"
	"leadline/lib/machine/host"
	"leadline/lib/machine/podnet"
	"leadline/lib/node/containerd"
	"leadline/lib/release/registry"
)

// drainTimeout bounds a removal, which a disruption budget must not hold up for good.
const drainTimeout = 2 * time.Minute

// Leave drains the node and ends its heartbeat, on which the master deletes the Node.
func (n Node) Leave(ctx context.Context) error { return n.LeaveWithin(ctx, drainTimeout) }

// LeaveWithin is Leave with another limit on the drain.
func (n Node) LeaveWithin(ctx context.Context, limit time.Duration) error {
	if !n.Services.Started(Kubelet) {
		return nil
	}
	if volumes, _ := os.ReadDir(n.Paths.Host(kube.VolumeFolder)); len(volumes) > 0 {
		message := "leaving the cluster; its local volumes are in " + kube.VolumeFolder + ", and last as long as this machine"
		if (localstorage.Folder{Root: n.Root}).OnStorage() {
			message = "leaving the cluster; its local volumes stay on its storage"
		}
		n.Log(ctx, "%s", message)
		_ = n.SetStatus(ctx, juju.Status{State: juju.Maintenance, Message: message}) // The master says so too.
	}
	client, name, err := connect(n.Unit)
	if err != nil {
		return err
	}
	// With the API gone there is nowhere for the pods to go.
	if err := drain.Cordon(ctx, client, name, true); err != nil {
		return err
	}
	draining, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	pods := func(ctx context.Context) ([]corev1.Pod, error) { return drain.Pods(ctx, client, name) }
	return errors.Join(
		// No charm can refuse a removal, so every pod ends with the node. An eviction lets it end well.
		drain.Run(draining, client, pods, drain.Consent{Force: true}),
		n.Services.Stop(ctx, Kubelet),
		client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Delete(ctx, name, metav1.DeleteOptions{}))
}

// Clean takes the node's containers, mounts, devices and chains from the machine.
// On a machine where the charm never got to run them, it touches nothing.
func (n Node) Clean(ctx context.Context) error {
	err := errors.Join(n.Services.Stop(ctx, Kubelet, Proxy), n.runWireGuard(ctx, podnet.Tunnels{}))
	if n.Services.Started(Containerd) {
		err = errors.Join(err,
			containerd.Client{Paths: n.Paths}.EndContainers(ctx),
			n.Services.Stop(ctx, Containerd),
			// A shim outlives containerd, and one that was still starting has no task to end it.
			n.machine().Kill(n.Paths.State(), "containerd-shim-runc-v2"),
			n.empty(containerd.Root, containerd.State))
	}
	if n.Enrolled() {
		err = errors.Join(err,
			n.empty(kube.KubeletRoot, "/var/log/pods", "/var/log/containers", "/var/lib/cni"),
			n.removeNamespaces(),
			firewall.RemoveKubernetes(ctx), os.RemoveAll(n.Paths.Host(podnet.GateFolder)),
			firewall.PruneSets(func(string) bool { return false }))
	}
	return errors.Join(err, PodNetwork().Remove(n.Paths), n.removePlugins(), registry.Remove(n.Paths),
		n.removeNetworkdFiles(), (&host.Container{Machine: n.machine()}).Restore())
}

// empty deletes what is in folders, but only once nothing is mounted there: a
// pod's volume may be someone's data.
func (n Node) empty(folders ...string) error {
	if err := n.machine().UnmountUnder(folders...); err != nil {
		return err
	}
	var err error
	for _, folder := range folders {
		entries, _ := filepath.Glob(n.Paths.Host(folder, "*"))
		for _, entry := range entries {
			err = errors.Join(err, os.RemoveAll(entry))
		}
	}
	return err
}

func (n Node) removeNamespaces() error {
	namespaces, err := filepath.Glob(n.Paths.Host("/run/netns/cni-*"))
	for _, path := range namespaces {
		err = errors.Join(err, unix.Unmount(path, unix.MNT_DETACH), os.Remove(path))
	}
	return err
}
