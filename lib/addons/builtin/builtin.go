// Package builtin is the add-ons whose images come in the master's payload. Each is one file, and one row of All.
package builtin

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"leadline/lib/addons"
	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
	"leadline/lib/base/reason"
	"leadline/lib/controlplane"
	"leadline/lib/kube"
	"leadline/lib/kube/renewal"
	"leadline/lib/kube/workload"
	"leadline/lib/node/enrol"
)

// The names of the add-ons.
const (
	DNS     = dnsName
	Storage = "local-path-provisioner"
	Metrics = "metrics-server"
	Pool    = kube.PoolControllerImage
	Ingress = kube.IngressName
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
		{
			Flag: "pool.available", System: poolController(), others: []workload.System{poolSpeaker()}, describe: describeMetalLB,
			note: CodePoolUnavailable, askedFor: true, crds: "metallb", rival: otherMetalLB,
			wanted: func(s controlplane.Settings) bool { return len(s.Pool) > 0 },
		},
		{
			Flag: "ingress.available", System: ingress(), describe: describeIngress,
			note: CodeIngressUnavailable, askedFor: true, crds: "gateway-api", sharesCRDs: true,
			wanted: func(s controlplane.Settings) bool { return s.Ingress },
		},
	}
}

// Addon is a workload that the leading master runs in the cluster.
type Addon struct {
	Flag string
	// System is its workload, whose name is also that of its image and of its addons.Set. It may have others.
	workload.System
	others []workload.System
	// crds names its folder of the payload's definitions, and sharesCRDs is set if other programs use those too.
	crds       string
	sharesCRDs bool
	// rival, if set, refuses a cluster in which something else does its work.
	rival    func(context.Context, Cluster) error
	wanted   func(controlplane.Settings) bool
	describe func(ctx context.Context, c Cluster, image string) ([]runtime.Object, error)
	// Essential is set if the master is not active without it, and check then says why it does not serve.
	Essential bool
	check     func(context.Context, *workload.Monitor) error
	// note is the code of the note that is given while one that is not Essential does not serve.
	note reason.Code
	// askedFor is set if it is off by default. The master is then not active without it, in place of that note.
	askedFor bool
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
		systems = append(append(systems, addon.System), addon.others...)
	}
	return systems
}

// Run applies the add-on, or takes it away if the options do not want it, and says why it does not serve.
// NewKubelet is set in the hook that has started the master's kubelet.
func (a Addon) Run(ctx context.Context, c Cluster, newKubelet bool) error {
	if !a.wanted(c.Settings) {
		return cmp.Or(c.Sets.Apply(ctx, addons.Set{Name: a.Name}), a.Forget(c.Unit.Paths))
	}
	if newKubelet && !a.Essential && !a.askedFor {
		c.Unit.Retry() // Nothing waits for it, so it does not hold up the hook for which the workers wait.
		return reason.Note(a.note, "%s has no pod yet", a.Name).Quietly()
	}
	image, err := c.image(ctx, a.Name, a.System, imageOf)
	if err != nil {
		return err
	}
	switch {
	case image == "" && a.askedFor:
		return reason.Blocked(a.note, "the payload has no %s", a.Name).WithFix("upgrade to a newer one")
	case image == "" && !a.Essential:
		return reason.Note(a.note, "the payload has no %s", a.Name)
	case a.rival != nil:
		if err := a.rival(ctx, c); err != nil {
			return err
		}
	}
	objects, err := a.describe(ctx, c, image)
	if err != nil {
		return err
	}
	renewal.Restart(objects, c.Keys.Rotations.Dropped)
	if err := c.Sets.Apply(ctx, addons.Set{Name: a.Name, Typed: objects, Deferred: c.definitions(a.crds, a.sharesCRDs)}); err != nil {
		return err
	}
	if a.Essential {
		return a.check(ctx, c.Pods) // It does not wait for a pod: the workers hear of the API only when this hook ends.
	}
	available := c.Pods.Available
	if a.askedFor {
		available = c.Pods.Required
	}
	for _, system := range append([]workload.System{a.System}, a.others...) {
		if err := available(ctx, system, a.note); err != nil {
			c.Unit.Retry() // No hook tells that a pod has started.
			return err
		}
	}
	return nil
}

// Forget deletes the add-on's key and certificate, if it has those, from a master that will not renew them.
func (a Addon) Forget(paths layout.Paths) error {
	return cmp.Or(disk.Remove(paths.Cert(a.Name)), disk.Remove(paths.Key(a.Name)))
}

func imageOf(running corev1.Container) string { return running.Image }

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
