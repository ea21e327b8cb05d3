package smoke

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"leadline/lib/kube/workload"
	"leadline/lib/release/payload"
)

// Features are what a cluster may be without. A step runs only for those that it has.
type Features struct {
	Policy, Volumes, Ingress bool
	// LoadBalancers are the cloud's, and Pool is those of the cluster's own addresses.
	LoadBalancers, Pool bool
}

// volume has a pod write to a claim of the default class.
func (s *site) volume(ctx context.Context) error {
	const folder = "/data"
	core := s.Client.CoreV1()
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}}
	pod := s.pod(len(s.pods) - 1)
	pod.ObjectMeta = metav1.ObjectMeta{Name: name + "-volume"}
	pod.Spec.SecurityContext = &corev1.PodSecurityContext{FSGroup: new(int64(payload.ImageUser))}
	pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: name, MountPath: folder}}
	pod.Spec.Volumes = []corev1.Volume{{Name: name, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}}}}
	_, claimErr := core.PersistentVolumeClaims(s.namespace).Create(ctx, claim, metav1.CreateOptions{})
	_, podErr := core.Pods(s.namespace).Create(ctx, pod, metav1.CreateOptions{})
	if err := cmp.Or(claimErr, podErr); err != nil {
		return fmt.Errorf("cannot create the test's objects: %w", err)
	}
	return eventually(ctx, func() error {
		claim, claimErr := core.PersistentVolumeClaims(s.namespace).Get(ctx, name, metav1.GetOptions{})
		pod, podErr := core.Pods(s.namespace).Get(ctx, pod.Name, metav1.GetOptions{})
		switch err := cmp.Or(claimErr, podErr); {
		case err != nil:
			return err
		case claim.Status.Phase != corev1.ClaimBound:
			return errors.New("the default StorageClass binds no volume to a claim")
		case !workload.Ready(pod):
			return errors.New("a pod with a volume " + workload.Diagnose(ctx, s.Client, pod).Text)
		}
		_, err := s.Console.Exec(ctx, pod, "write", folder+"/file", name)
		return err
	})
}

func (s *site) addPolicy(ctx context.Context, name string, ingress ...networkingv1.NetworkPolicyIngressRule) error {
	_, err := s.Client.NetworkingV1().NetworkPolicies(s.namespace).Create(ctx, &networkingv1.NetworkPolicy{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: networkingv1.NetworkPolicySpec{Ingress: ingress},
	}, metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("cannot create a NetworkPolicy: %w", err)
	}
	return nil
}

// policyDeny takes only the network's own answer for a denial, and no failure of exec.
func (s *site) policyDeny(ctx context.Context) error {
	if err := s.addPolicy(ctx, "deny"); err != nil {
		return err
	}
	return eventually(ctx, func() error {
		for _, addr := range podIPs(s.backend()) {
			err := s.fetch(ctx, s.pods[0], addr, port, s.backend())
			if err == nil {
				return fmt.Errorf("a policy that denies all lets traffic in to %s on %s", addr, s.backend().Spec.NodeName)
			}
			if !strings.HasPrefix(err.Error(), `Get "http://`+net.JoinHostPort(addr, "")) {
				return err
			}
		}
		return nil
	})
}

func (s *site) policyAllow(ctx context.Context) error {
	caller := networkingv1.NetworkPolicyPeer{PodSelector: &metav1.LabelSelector{MatchLabels: s.pods[0].Labels}}
	if err := s.addPolicy(ctx, "allow", networkingv1.NetworkPolicyIngressRule{From: []networkingv1.NetworkPolicyPeer{caller}}); err != nil {
		return err
	}
	return eventually(ctx, func() error {
		if err := s.fetchEach(ctx, s.pods[0], podIPs(s.backend()), port, s.backend()); err != nil {
			return fmt.Errorf("a policy that allows a pod keeps it out on %s: %w", s.backend().Spec.NodeName, err)
		}
		return nil
	})
}
