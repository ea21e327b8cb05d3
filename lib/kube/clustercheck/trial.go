package clustercheck

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"leadline/lib/base/loop"
	"leadline/lib/base/reason"
	"leadline/lib/kube"
	"leadline/lib/kube/probes"
	"leadline/lib/machine/diagnose"
)

// The steps in this file write.

// trialLabel marks the objects of one trial.
const trialLabel = kube.Prefix + "trial"

// admits submits, as a dry run, the kinds that runsWorkload does not, and a pod where users' go.
func (c *Checker) admits(ctx context.Context) *failure {
	core, dry, meta := c.Client.CoreV1(), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}, metav1.ObjectMeta{GenerateName: "leadline-trial-"}
	pod := &corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{Containers: probes.Spec(c.Image).Containers}}
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: meta, Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}}
	ctx, cancel := context.WithTimeout(ctx, kube.AdmissionTimeout)
	defer cancel()
	for _, kind := range []struct {
		name   string
		submit func() error
	}{
		{"pod", func() error { return errOf(core.Pods(metav1.NamespaceDefault).Create(ctx, pod, dry)) }},
		{"ConfigMap", func() error {
			return errOf(core.ConfigMaps(kube.ProbeNamespace).Create(ctx, &corev1.ConfigMap{ObjectMeta: meta}, dry))
		}},
		{"claim", func() error { return errOf(core.PersistentVolumeClaims(kube.ProbeNamespace).Create(ctx, claim, dry)) }},
	} {
		if err := kind.submit(); err != nil && !refusedOnPurpose(err) && !apierrors.IsNotFound(err) {
			return &failure{step: "a new " + kind.name + " is refused", err: err}
		}
	}
	return nil
}

func errOf[T any](_ T, err error) error { return err }

// runsWorkload has a Deployment get its pod and Services their address and name, and then has all go.
// The pod is held back from the scheduler, so that no node pays for it.
func (c *Checker) runsWorkload(ctx context.Context) *failure {
	name := fmt.Sprintf("trial-%06x", rand.N(1<<24))
	labels := map[string]string{trialLabel: name}
	spec := probes.Spec(c.Image)
	spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: trialLabel}}
	submit, cancel := context.WithTimeout(ctx, kube.AdmissionTimeout)
	defer cancel()
	defer func() { _ = c.clear(ctx) }() // The next trial clears what this one could not.
	deployment, err := c.Client.AppsV1().Deployments(kube.ProbeNamespace).Create(submit, &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels},
		Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: spec},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return &failure{step: "a new Deployment is refused", err: err}
	}
	hasPod := func() bool {
		return slices.ContainsFunc(c.Probes(), func(pod *corev1.Pod) bool { return pod.Labels[trialLabel] == name })
	}
	began := time.Now()
	if err = await(ctx, func() (bool, error) { return c.podOrRefusal(ctx, name, hasPod, began) }); err != nil {
		return byController("a Deployment gets no pod", began, err)
	}
	owner := metav1.OwnerReference{APIVersion: "apps/v1", Kind: "Deployment", Name: name, UID: deployment.UID}
	if f := c.givesAddress(ctx, owner); f != nil {
		return f
	}
	if f := c.servesName(ctx, owner); f != nil {
		return f
	}
	began = time.Now()
	if err := c.clear(ctx); err != nil {
		return &failure{step: "a Deployment cannot be deleted", err: err}
	}
	if err = await(ctx, func() (bool, error) { return !hasPod(), nil }); err != nil {
		return byController("a deleted Deployment's pod does not go away", began, err)
	}
	return nil
}

// podOrRefusal asks the Deployment why it has no pod, once that is worth a request.
func (c *Checker) podOrRefusal(ctx context.Context, name string, hasPod func() bool, began time.Time) (bool, error) {
	if hasPod() || time.Since(began) < loop.Busy {
		return hasPod(), nil
	}
	ctx, cancel := context.WithTimeout(ctx, kube.Timeout)
	defer cancel()
	deployment, err := c.Client.AppsV1().Deployments(kube.ProbeNamespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return false, err
	}
	for _, condition := range deployment.Status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure || condition.Reason == "ReplicaSetCreateError" {
			return false, errors.New(condition.Message)
		}
	}
	return false, nil
}

// servesName makes a headless Service, which costs no node a rule. It goes with its owner.
func (c *Checker) servesName(ctx context.Context, owner metav1.OwnerReference) *failure {
	resident := c.resident()
	if resident == nil {
		return nil // Each node says that it has none.
	}
	if f := c.submitService(ctx, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: owner.Name, OwnerReferences: []metav1.OwnerReference{owner}},
		Spec:       corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, Selector: resident.Labels, PublishNotReadyAddresses: true},
	}); f != nil {
		return f
	}
	began, want := time.Now(), netip.MustParseAddr(resident.Status.PodIP)
	name := fmt.Sprintf("%s.%s.svc.%s", owner.Name, kube.ProbeNamespace, c.Domain)
	if await(ctx, func() (bool, error) {
		answer, err := c.Ask(ctx, c.DNSService, name)
		if err != nil {
			return true, nil //nolint:nilerr // A DNS that does not answer at all is for the nodes to name.
		}
		// The resident may have been replaced meanwhile.
		return slices.Contains(answer.Addrs, want) || !slices.Contains(c.Probes(), resident) && len(answer.Addrs) > 0, nil
	}) == nil || !slices.Contains(c.Probes(), resident) {
		return nil
	}
	if !c.hasEndpoints(ctx, owner.Name) {
		return byController("a new Service gets no endpoints", began, errNothing)
	}
	return &failure{cause: reason.Waiting(diagnose.CodeDNSFailing, "CoreDNS does not learn the names of new Services")}
}

func (c *Checker) submitService(ctx context.Context, service *corev1.Service) *failure {
	ctx, cancel := context.WithTimeout(ctx, kube.AdmissionTimeout)
	defer cancel()
	if _, err := c.Client.CoreV1().Services(kube.ProbeNamespace).Create(ctx, service, metav1.CreateOptions{}); err != nil {
		return &failure{step: "a new Service is refused", err: err}
	}
	return nil
}

// resident returns one that has an address, or nil.
func (c *Checker) resident() *corev1.Pod {
	for _, pod := range c.Probes() {
		if _, err := netip.ParseAddr(pod.Status.PodIP); err == nil && pod.Labels[probes.ResidentLabel] != "" && pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil {
			return pod
		}
	}
	return nil
}

func (c *Checker) hasEndpoints(ctx context.Context, service string) bool {
	ctx, cancel := context.WithTimeout(ctx, kube.Timeout)
	defer cancel()
	list, err := c.Client.DiscoveryV1().EndpointSlices(kube.ProbeNamespace).List(ctx, metav1.ListOptions{LabelSelector: "kubernetes.io/service-name=" + service})
	return err != nil || len(list.Items) > 0 && len(list.Items[0].Endpoints) > 0
}

// clear deletes this trial's Deployment, and those of any that were cut short.
func (c *Checker) clear(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, kube.AdmissionTimeout)
	defer cancel()
	return c.Client.AppsV1().Deployments(kube.ProbeNamespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: trialLabel})
}

// errNothing is a wait in which nothing happened.
var errNothing = errors.New("nothing happens")

// await asks less often the longer it takes.
func await(ctx context.Context, done func() (bool, error)) error {
	began := time.Now()
	for loop.Sleep(ctx, min(max(time.Since(began)/2, 100*time.Millisecond), loop.Busy)) && time.Since(began) < patience {
		if ended, err := done(); ended || err != nil {
			return err
		}
	}
	return errNothing
}

func byController(step string, since time.Time, err error) *failure {
	if errors.Is(err, errNothing) {
		err = nil
	}
	return &failure{step: step, err: err, program: controllerManager, since: since}
}
