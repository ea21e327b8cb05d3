package clustercheck

import (
	"context"
	"log/slog"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"leadline/lib/base/reason"
	"leadline/lib/base/repair"
	"leadline/lib/kube"
	"leadline/lib/kube/probes"
	"leadline/lib/machine/diagnose"
)

const (
	// proxyLabel hides a Service from kube-proxy, so that it costs no node a rule.
	proxyLabel = "service.kubernetes.io/service-proxy-name"
	// defaultRange is the ServiceCIDR that stands for the option service-cidr.
	defaultRange = "kubernetes"
)

// givesAddress makes a real Service, since a dry run takes no address.
func (c *Checker) givesAddress(ctx context.Context, owner metav1.OwnerReference) *failure {
	f := c.submitService(ctx, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: owner.Name + "-address", Labels: map[string]string{proxyLabel: "none"}, OwnerReferences: []metav1.OwnerReference{owner}},
		Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: probes.Port}}},
	})
	if f != nil && noAddress(f.err.Error()) {
		if err := c.restoreRange(ctx); err != nil {
			slog.Warn("cannot restore the range of Services", "error", err)
		}
	}
	return f
}

// noAddress is also what the API says while its only range is being deleted.
func noAddress(said string) bool { return strings.Contains(said, "range is full") }

// restoreRange replaces a deleted default range. That gives out no address, and never goes while the kubernetes Service has one.
func (c *Checker) restoreRange(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, kube.AdmissionTimeout)
	defer cancel()
	ranges := c.Client.NetworkingV1().ServiceCIDRs()
	old, err := ranges.Get(ctx, defaultRange, metav1.GetOptions{})
	if err != nil || old.DeletionTimestamp == nil {
		return err
	}
	old.Finalizers = nil
	if _, err := ranges.Update(ctx, old, metav1.UpdateOptions{}); err != nil {
		return err
	}
	c.Repairs.Record(repair.Object, "ServiceCIDR "+defaultRange, "ServiceCIDR %s was deleted, so no Service got an address, and it was made again", defaultRange)
	// The API server would make it too, some seconds later.
	_, err = ranges.Create(ctx, &networkingv1.ServiceCIDR{ObjectMeta: metav1.ObjectMeta{Name: defaultRange}, Spec: old.Spec}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

func fullRange(_ context.Context, _ failure, said string) *reason.Reason {
	if !noAddress(said) {
		return nil
	}
	return reason.Blocked(diagnose.CodeServicesFull, "no address is left for a new Service").WithFix("add a ServiceCIDR, or delete Services")
}
