package oracle

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
)

func newName(kind string) string { return kind + "-" + rand.String(6) }

// tidy deletes what a step made, even if the step was cancelled. Uninstall gets what this misses.
func tidy(ctx context.Context, remove func(context.Context, string, metav1.DeleteOptions) error, name string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
	defer cancel()
	_ = remove(ctx, name, metav1.DeleteOptions{})
}

// tryDeployment reports a pod that does not start as NewPod, whichever of its steps were asked for.
func (t *trial) tryDeployment(ctx context.Context) {
	if !t.wants(deploymentSteps()...) {
		return
	}
	name := newName("new")
	deployments, services := t.client.AppsV1().Deployments(Namespace), t.client.CoreV1().Services(Namespace)
	defer tidy(ctx, deployments.Delete, name)
	defer tidy(ctx, services.Delete, name)

	front, frontErr := services.Create(ctx, service(name), metav1.CreateOptions{})
	_, err := deployments.Create(ctx, deployment(name, t.podOn(t.node, "serve")), metav1.CreateOptions{})
	var pod *corev1.Pod
	if err == nil {
		err = until(ctx, t.Patience, func(ctx context.Context) (err error) {
			pod, err = t.readyPod(ctx, name)
			return err
		})
	}
	if err != nil {
		t.record(NewPod, fmt.Errorf("%w%s", err, t.lastWarning(ctx, name)))
		return
	}

	// kube-proxy needs a moment to learn of the pod.
	t.together(ctx, 2*secondChance, map[Step]func(context.Context) error{
		NewPodNames: func(ctx context.Context) error {
			if err := t.resolveClusterName(ctx, pod); err != nil {
				return err
			}
			return t.resolveOutsideName(ctx, pod)
		},
		NewPodReached: func(ctx context.Context) error {
			peer, err := t.StandingPod(ctx, t.peerOf(t.node))
			if err != nil {
				return err
			}
			return t.fetch(ctx, peer, pod, pod.Status.PodIP)
		},
		NewService: func(ctx context.Context) error {
			client, err := t.StandingPod(ctx, t.node)
			if err := errors.Join(frontErr, err); err != nil {
				return err
			}
			return t.fetch(ctx, client, pod, front.Spec.ClusterIP)
		},
	})

	t.step(ctx, DeletePod, func(ctx context.Context) error {
		if err := deployments.Delete(ctx, name, metav1.DeleteOptions{}); err != nil {
			return err
		}
		return until(ctx, t.Patience, func(ctx context.Context) error {
			pods, err := t.podsOf(ctx, name)
			if len(pods) > 0 {
				return fmt.Errorf("%s is still there", pods[0].Name)
			}
			return err
		})
	})
}

// newClaim runs a pod that writes to a claim of its own, of the default class.
func (t *trial) newClaim(ctx context.Context) error {
	name, pods := newName("claim"), t.client.CoreV1().Pods(Namespace)
	claim := &corev1.EphemeralVolumeSource{VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: smallClaim()}}
	spec := withVolume(t.podOn(t.node, "write", dataFile, name), corev1.VolumeSource{Ephemeral: claim})
	spec.RestartPolicy = corev1.RestartPolicyNever
	defer tidy(ctx, pods.Delete, name)
	if _, err := pods.Create(ctx, &corev1.Pod{ObjectMeta: labelled(name), Spec: spec}, metav1.CreateOptions{}); err != nil {
		return err
	}
	// The provisioner's own pod has to run first.
	err := until(ctx, t.Patience*3/2, func(ctx context.Context) error {
		pod, err := pods.Get(ctx, name, metav1.GetOptions{})
		if err == nil && pod.Status.Phase != corev1.PodSucceeded {
			err = fmt.Errorf("%s is %s", name, pod.Status.Phase)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("%w%s", err, t.lastWarning(ctx, name))
	}
	return nil
}

func (t *trial) deleteNamespace(ctx context.Context) error {
	name := newName(Namespace)
	if _, err := t.client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: labelled(name)}, metav1.CreateOptions{}); err != nil {
		return err
	}
	return t.removeNamespace(ctx, name, t.Patience)
}

func (o *Oracle) removeNamespace(ctx context.Context, name string, limit time.Duration) error {
	namespaces := o.client.CoreV1().Namespaces()
	if err := namespaces.Delete(ctx, name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	return until(ctx, limit, func(ctx context.Context) error {
		namespace, err := namespaces.Get(ctx, name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
			return nil
		case err != nil:
			return err
		}
		for _, condition := range namespace.Status.Conditions {
			if condition.Status == corev1.ConditionTrue {
				return fmt.Errorf("%s is still there: %s", name, condition.Message)
			}
		}
		return fmt.Errorf("%s is still there", name)
	})
}
