package master

import (
	"cmp"
	"context"
	"strconv"

	"k8s.io/apimachinery/pkg/runtime"

	"leadline/lib/addons"
	"leadline/lib/addons/metricsserver"
	"leadline/lib/base/pki"
	"leadline/lib/base/reason"
	"leadline/lib/kube/localstorage"
	"leadline/lib/kube/workload"
	"leadline/lib/node"
)

func (m master) runStorage(ctx context.Context, a api, kubelet node.Started) error {
	if !a.leader {
		return nil
	}
	return m.keep(ctx, a, kubelet, localstorage.System(), a.plane.Settings.LocalStorage, localstorage.CodeUnavailable, func(image string) ([]runtime.Object, error) {
		helper, err := a.imageOf(ctx, localstorage.Helper, localstorage.HelperInUse)
		if err != nil {
			return nil, err
		}
		return localstorage.Provisioner{Image: image, HelperImage: helper, Taints: a.taintKeys()}.Objects()
	})
}

func (m master) runMetrics(ctx context.Context, a api, kubelet node.Started) error {
	if !a.leader {
		return nil
	}
	return m.keep(ctx, a, kubelet, metricsserver.System(), a.plane.Settings.Metrics, metricsserver.CodeUnavailable, func(image string) ([]runtime.Object, error) {
		ca, certFile, keyFile := a.plane.Keys.CA, m.Paths.Cert(metricsserver.Name), m.Paths.Key(metricsserver.Name)
		identity := pki.Identity{Name: metricsserver.Name, Hosts: []string{metricsserver.Host}, Epoch: strconv.Itoa(a.Epoch)}
		issueErr := ca.Ensure(certFile, keyFile, identity, m.Now())
		cert, certErr := pki.Read(certFile)
		key, keyErr := pki.Read(keyFile)
		if err := cmp.Or(issueErr, certErr, keyErr); err != nil {
			return nil, err
		}
		return metricsserver.Server{Image: image, Taints: a.taintKeys(), CA: ca.Cert, Cert: cert, Key: key}.Objects(), nil
	})
}

// keep applies one of the payload's optional workloads, or takes it away.
func (m master) keep(ctx context.Context, a api, kubelet node.Started, system workload.System, wanted bool, code reason.Code, describe func(image string) ([]runtime.Object, error)) error {
	set := addons.Set{Name: system.Name}
	if !wanted {
		return a.sets.Apply(ctx, set)
	}
	if kubelet.JustNow {
		m.Retry() // Nothing waits for these, so they do not hold up the hook that makes the master active.
		return reason.Note(code, "%s has no pod yet", system.Name)
	}
	image, err := a.imageOf(ctx, system.Name, system.ImageInUse)
	if err != nil {
		return err
	}
	if image == "" {
		return reason.Note(code, "the payload has no %s", system.Name)
	}
	if set.Typed, err = describe(image); err != nil {
		return err
	}
	if err := a.sets.Apply(ctx, set); err != nil {
		return err
	}
	if err = a.monitor.Available(ctx, system, code); err != nil {
		m.Retry() // No hook tells that a pod has started.
	}
	return err
}

func (a api) taintKeys() (keys []string) {
	for _, taint := range a.self.Settings.Taints() {
		keys = append(keys, taint.Key)
	}
	return keys
}
