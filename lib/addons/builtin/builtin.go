// Package builtin is the add-ons whose images come in the master's payload. Each is one file, and one row of All.
package builtin

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"leadline/lib/addons"
	"leadline/lib/base/reason"
	"leadline/lib/controlplane"
	"leadline/lib/kube/workload"
	"leadline/lib/node/enrol"
)

// The names of the add-ons.
const (
	DNS     = dnsName
	Storage = "local-path-provisioner"
	Metrics = "metrics-server"
)

// All returns the add-ons in the order of their flags.
func All() []Addon {
	return []Addon{
		{
			Flag: "dns.available", System: coreDNS(), describe: describeCoreDNS, Essential: true, check: checkCoreDNS,
			wanted: func(controlplane.Settings) bool { return true },
		},
		{
			Flag: "storage.available", System: provisioner(), describe: describeProvisioner, note: CodeStorageUnavailable,
			wanted: func(s controlplane.Settings) bool { return s.LocalStorage },
		},
		{
			Flag: "metrics.available", System: metricsServer(), describe: describeMetricsServer, note: CodeMetricsUnavailable,
			wanted: func(s controlplane.Settings) bool { return s.Metrics },
		},
	}
}

// Addon is a workload that the leading master runs in the cluster.
type Addon struct {
	Flag string
	// System is its Deployment, whose name is also that of its image and of its addons.Set.
	workload.System
	wanted   func(controlplane.Settings) bool
	describe func(ctx context.Context, c Cluster, image string) ([]runtime.Object, error)
	// Essential is set if the master is not active without it, and check then says why it does not serve.
	Essential bool
	check     func(context.Context, *workload.Monitor) error
	// note is the code of the note that is given while one that is not Essential does not serve.
	note reason.Code
}

// Cluster is the leading master's view of the cluster, during one hook.
type Cluster struct {
	controlplane.Plane
	// Others are the nodes besides that master.
	Others []enrol.Applicant
	Sets   interface {
		Apply(context.Context, addons.Set) error
	}
	// Pods must know all of the Systems.
	Pods *workload.Monitor
}

// Systems returns the workloads of All.
func Systems() (systems []workload.System) {
	for _, addon := range All() {
		systems = append(systems, addon.System)
	}
	return systems
}

// Run applies the add-on, or takes it away if the options do not want it, and says why it does not serve.
// NewKubelet is set in the hook that has started the master's kubelet.
func (a Addon) Run(ctx context.Context, c Cluster, newKubelet bool) error {
	if !a.wanted(c.Settings) {
		return c.Sets.Apply(ctx, addons.Set{Name: a.Name})
	}
	if newKubelet && !a.Essential {
		c.Unit.Retry() // Nothing waits for it, so it does not hold up the hook that makes the master active.
		return reason.Note(a.note, "%s has no pod yet", a.Name).Quietly()
	}
	image, err := c.image(ctx, a.Name, a.System, func(running corev1.Container) string { return running.Image })
	if err != nil {
		return err
	}
	if image == "" && !a.Essential {
		return reason.Note(a.note, "the payload has no %s", a.Name)
	}
	objects, err := a.describe(ctx, c, image)
	if err != nil {
		return err
	}
	if err := c.Sets.Apply(ctx, addons.Set{Name: a.Name, Typed: objects}); err != nil {
		return err
	}
	if a.Essential {
		if newKubelet {
			c.Unit.Wait.Until(ctx, func() bool { return c.Pods.ServesNow(ctx, a.System) })
		}
		return a.check(ctx, c.Pods)
	}
	if err = c.Pods.Available(ctx, a.System, a.note); err != nil {
		c.Unit.Retry() // No hook tells that a pod has started.
	}
	return err
}

// image returns the payload's image of this name. While a node that has yet to
// upgrade has another build of it, the workload stays on the one in use.
func (c Cluster) image(ctx context.Context, name string, user workload.System, inUse func(corev1.Container) string) (string, error) {
	image, _ := c.Payload.Image(name)
	if slices.ContainsFunc(c.Others, func(other enrol.Applicant) bool { return other.HasOtherBuild(image.Ref) }) {
		if running, err := user.Container(ctx, c.Pods.Client); inUse(running) != "" || err != nil {
			return inUse(running), err
		}
	}
	return image.Ref, nil
}
