package oracle

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	installLimit = 3 * time.Minute
	// secondChance lets a step that timed out once, as on a busy host, try again.
	secondChance = 4 * time.Second
)

func standingOn(node string) string { return "standing-" + node }

func (o *Oracle) peerOf(node string) string {
	if node == o.Nodes[0] {
		return o.Nodes[1]
	}
	return o.Nodes[0]
}

// StandingPod returns the pod that Install left on a node, or the one that has replaced it.
func (o *Oracle) StandingPod(ctx context.Context, node string) (*corev1.Pod, error) {
	return o.readyPod(ctx, standingOn(node))
}

// Install gives each node a standing pod with a hostPort, a Service, and a volume with data in it.
func (o *Oracle) Install(ctx context.Context) error {
	err := until(ctx, installLimit, func(ctx context.Context) error {
		return made(o.client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: labelled(Namespace)}, metav1.CreateOptions{}))
	})
	if err != nil {
		return err
	}
	var nodes errgroup.Group
	for _, node := range o.Nodes {
		nodes.Go(func() error { return o.installOn(ctx, node) })
	}
	return nodes.Wait()
}

func (o *Oracle) installOn(ctx context.Context, node string) error {
	name, create := standingOn(node), metav1.CreateOptions{}
	pod := withVolume(o.podOn(node, "serve"), corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}})
	pod.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: serverPort, HostPort: hostPort}}
	err := errors.Join(
		made(o.client.CoreV1().PersistentVolumeClaims(Namespace).Create(ctx, &corev1.PersistentVolumeClaim{ObjectMeta: labelled(name), Spec: smallClaim()}, create)),
		made(o.client.CoreV1().Services(Namespace).Create(ctx, service(name), create)),
		made(o.client.AppsV1().Deployments(Namespace).Create(ctx, deployment(name, pod), create)))
	if err != nil {
		return err
	}
	return until(ctx, installLimit, func(ctx context.Context) error {
		pod, err := o.StandingPod(ctx, node)
		if err != nil {
			return err
		}
		return o.smoke(ctx, pod, "", "write", dataFile, name)
	})
}

func made[T any](_ T, err error) error {
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// ReplacePods deletes the oracle's pods on a node, as an operator does with pods that stay cut off.
func (o *Oracle) ReplacePods(ctx context.Context, node string) error {
	return o.client.CoreV1().Pods(Namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node})
}

// Uninstall removes all that the oracle has made, and waits until it is gone.
func (o *Oracle) Uninstall(ctx context.Context) error {
	return o.removeNamespace(ctx, Namespace, installLimit)
}

func (t *trial) tryStanding(ctx context.Context) {
	// Each try looks the pods up, since a repair may replace them.
	in := func(do func(context.Context, *corev1.Pod) error) func(context.Context) error {
		return func(ctx context.Context) error {
			pod, err := t.StandingPod(ctx, t.node)
			if err != nil {
				return err
			}
			return do(ctx, pod)
		}
	}
	t.together(ctx, secondChance, map[Step]func(context.Context) error{
		ClusterName: in(t.resolveClusterName),
		OutsideName: in(t.resolveOutsideName),
		Service:     in(t.standingService),
		API:         in(t.reachAPI),
		PodToPod:    in(t.podToPod),
		HostPort:    in(t.hostPort),
		WayOut:      in(func(ctx context.Context, pod *corev1.Pod) error { return t.smoke(ctx, pod, "", "get", t.OutsideURL) }),
		Volume: in(func(ctx context.Context, pod *corev1.Pod) error {
			return t.smoke(ctx, pod, standingOn(t.node), "read", dataFile)
		}),
	})
}

// standingService goes by address, so that it does not fail with DNS.
func (t *trial) standingService(ctx context.Context, pod *corev1.Pod) error {
	peer, err := t.StandingPod(ctx, t.peerOf(t.node))
	if err != nil {
		return err
	}
	service, err := t.client.CoreV1().Services(Namespace).Get(ctx, standingOn(t.peerOf(t.node)), metav1.GetOptions{})
	if err != nil {
		return err
	}
	return t.fetch(ctx, pod, peer, service.Spec.ClusterIP)
}

// reachAPI speaks plain HTTP, since the image trusts no CA. The API server's refusal is its answer.
func (t *trial) reachAPI(ctx context.Context, pod *corev1.Pod) error {
	service, err := t.client.CoreV1().Services(metav1.NamespaceDefault).Get(ctx, "kubernetes", metav1.GetOptions{})
	if err != nil {
		return err
	}
	err = t.smoke(ctx, pod, "", "get", "http://"+service.Spec.ClusterIP+":443")
	if err != nil && strings.Contains(err.Error(), "400 Bad Request") {
		return nil
	}
	return err
}

func (t *trial) podToPod(ctx context.Context, pod *corev1.Pod) error {
	peer, err := t.StandingPod(ctx, t.peerOf(t.node))
	if err != nil {
		return err
	}
	if err := t.fetch(ctx, pod, peer, peer.Status.PodIP); err != nil {
		return err
	}
	return t.fetch(ctx, peer, pod, pod.Status.PodIP)
}

// hostPort comes from outside the cluster.
func (t *trial) hostPort(ctx context.Context, pod *corev1.Pod) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("http://%s:%d", pod.Status.HostIP, hostPort), nil)
	if err != nil {
		return err
	}
	client := http.Client{Timeout: 3 * time.Second, Transport: &http.Transport{DialContext: t.REST.Dial, DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && !strings.Contains(string(body), pod.Name) {
		err = fmt.Errorf("got %q, want %s", body, pod.Name)
	}
	return err
}
