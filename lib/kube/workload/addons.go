package workload

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"

	"leadline/lib/base/reason"
	"leadline/lib/kube"
)

// CodeAddonPods is a pod of the operator's add-ons that does not start.
const CodeAddonPods reason.Code = "addon-pods"

// mostDiagnosed bounds the pods whose events are read in one namespace.
const mostDiagnosed = 10

// owner is a workload of the operator's add-ons that lacks some of its pods, or a pod that they hold by itself.
type owner struct {
	name string
	pods metav1.ListOptions
}

// StuckAddon returns a note about the pod of the operator's add-ons that has the gravest obstacle, or nil.
func StuckAddon(ctx context.Context, client kubernetes.Interface, now time.Time) (note *reason.Reason, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*kube.Timeout)
	defer cancel()
	// Each namespace that the add-ons use has a witness of theirs.
	ledgers, err := client.CoreV1().ConfigMaps("").List(ctx, metav1.ListOptions{LabelSelector: kube.LedgerLabel + "=" + kube.UsersSet, ResourceVersion: kube.Recent})
	if err != nil {
		return nil, err
	}
	// A witness has the add-ons' objects as its owners.
	bare := map[string][]string{}
	for _, ledger := range ledgers.Items {
		names := bare[ledger.Namespace]
		for _, object := range ledger.OwnerReferences {
			if object.APIVersion == "v1" && object.Kind == "Pod" {
				names = append(names, object.Name)
			}
		}
		bare[ledger.Namespace] = names
	}
	gravest := Starting
	for _, namespace := range slices.Sorted(maps.Keys(bare)) {
		pods, err := unreadyPods(ctx, client, namespace, bare[namespace])
		if err != nil {
			return nil, err
		}
		for _, p := range pods[:min(len(pods), mostDiagnosed)] {
			obstacle := Diagnose(ctx, client, p.Pod)
			if obstacle.Trouble > gravest && (obstacle.Trouble >= NoImage || now.Sub(unreadySince(p.Pod)) > startGrace) {
				gravest = obstacle.Trouble
				// What follows the colon changes from one try to the next.
				brief := obstacle.Text
				if obstacle.Trouble == NoImage {
					brief, _, _ = strings.Cut(brief, " on "+p.Spec.NodeName)
				}
				note = reason.Note(CodeAddonPods, "add-on %s %s", p.owner, brief).WithDetail("pod %s/%s %s", namespace, p.Name, obstacle.Text)
			}
		}
	}
	return note, nil
}

type ownedPod struct {
	*corev1.Pod
	owner string
}

// unreadyPods reads no pods but the add-ons', since the namespace may have any number of others.
func unreadyPods(ctx context.Context, client kubernetes.Interface, namespace string, bare []string) ([]ownedPod, error) {
	owners, err := lacking(ctx, client, namespace)
	if err != nil {
		return nil, err
	}
	for _, name := range bare {
		owners = append(owners, owner{name, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()}})
	}
	unready := map[string]ownedPod{}
	for _, o := range slices.Backward(owners) { // Of two that select a pod, the first counts.
		o.pods.ResourceVersion = kube.Recent
		pods, err := client.CoreV1().Pods(namespace).List(ctx, o.pods)
		if err != nil {
			return nil, err
		}
		for _, pod := range pods.Items {
			if !Ready(&pod) && pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodSucceeded {
				unready[pod.Name] = ownedPod{&pod, o.name}
			}
		}
	}
	return slices.SortedFunc(maps.Values(unready), func(a, b ownedPod) int { return strings.Compare(a.Name, b.Name) }), nil
}

func lacking(ctx context.Context, client kubernetes.Interface, namespace string) (owners []owner, err error) {
	recent := metav1.ListOptions{ResourceVersion: kube.Recent}
	deployments, deploymentsErr := client.AppsV1().Deployments(namespace).List(ctx, recent)
	daemons, daemonsErr := client.AppsV1().DaemonSets(namespace).List(ctx, recent)
	stateful, statefulErr := client.AppsV1().StatefulSets(namespace).List(ctx, recent)
	jobs, jobsErr := client.BatchV1().Jobs(namespace).List(ctx, recent)
	if err := errors.Join(deploymentsErr, daemonsErr, statefulErr, jobsErr); err != nil {
		return nil, err
	}
	add := func(meta metav1.ObjectMeta, selector *metav1.LabelSelector, lacks bool) {
		if pods, err := metav1.LabelSelectorAsSelector(selector); err == nil && selector != nil && lacks && meta.Annotations[kube.MadeByAnnotation] == kube.UsersSet {
			owners = append(owners, owner{meta.Name, metav1.ListOptions{LabelSelector: pods.String()}})
		}
	}
	// A Job comes first, since its pods may bear the labels of the others too.
	for _, job := range jobs.Items {
		add(job.ObjectMeta, job.Spec.Selector, job.Status.CompletionTime == nil)
	}
	for _, d := range deployments.Items {
		add(d.ObjectMeta, d.Spec.Selector, d.Status.ReadyReplicas < d.Status.Replicas)
	}
	for _, d := range daemons.Items {
		add(d.ObjectMeta, d.Spec.Selector, d.Status.NumberReady < d.Status.DesiredNumberScheduled)
	}
	for _, s := range stateful.Items {
		add(s.ObjectMeta, s.Spec.Selector, s.Status.ReadyReplicas < s.Status.Replicas)
	}
	return owners, nil
}
