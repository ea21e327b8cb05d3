package oracle

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
	clientspdy "k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream/spdy"
)

func (o *Oracle) podsOf(ctx context.Context, app string) ([]corev1.Pod, error) {
	pods, err := o.client.CoreV1().Pods(Namespace).List(ctx, metav1.ListOptions{LabelSelector: "app=" + app})
	if err != nil {
		return nil, err
	}
	return pods.Items, nil
}

// readyPod returns a Deployment's pod, or what holds it up.
func (o *Oracle) readyPod(ctx context.Context, app string) (*corev1.Pod, error) {
	pods, err := o.podsOf(ctx, app)
	if err != nil {
		return nil, err
	}
	var held *corev1.Pod
	for _, pod := range pods {
		if pod.DeletionTimestamp != nil {
			continue
		}
		held = &pod
		for _, condition := range pod.Status.Conditions {
			if condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue {
				return &pod, nil
			}
		}
	}
	if held != nil {
		return nil, fmt.Errorf("%s is %s and not ready", held.Name, held.Status.Phase)
	}
	return nil, fmt.Errorf("%s has no pod", app)
}

// lastWarning is what kubectl describe would add about the objects whose names start so.
func (o *Oracle) lastWarning(ctx context.Context, prefix string) (said string) {
	events, err := o.client.CoreV1().Events(Namespace).List(ctx, metav1.ListOptions{FieldSelector: "type=Warning", ResourceVersion: "0"})
	if err != nil {
		return ""
	}
	for _, event := range events.Items {
		if strings.HasPrefix(event.InvolvedObject.Name, prefix) {
			said = ": " + event.Message
		}
	}
	return said
}

// smoke runs the image's program in a pod, and requires this in what it prints.
func (o *Oracle) smoke(ctx context.Context, pod *corev1.Pod, want string, args ...string) error {
	// client-go's own executor would not dial through REST.Dial.
	tlsConfig, err := rest.TLSConfigFor(o.REST)
	if err != nil {
		return err
	}
	upgrader, err := spdy.NewRoundTripperWithConfig(spdy.RoundTripperConfig{
		UpgradeTransport: &http.Transport{DialContext: o.REST.Dial, TLSClientConfig: tlsConfig},
	})
	if err != nil {
		return err
	}
	transport, err := rest.HTTPWrappersForConfig(o.REST, upgrader)
	if err != nil {
		return err
	}
	url := o.client.CoreV1().RESTClient().Post().Namespace(Namespace).Resource("pods").Name(pod.Name).SubResource("exec").
		VersionedParams(&corev1.PodExecOptions{Command: append([]string{"/smoke"}, args...), Stdout: true, Stderr: true}, scheme.ParameterCodec).URL()
	executor, err := remotecommand.NewSPDYExecutorForTransports(transport, clientspdy.NewUpgraderForStreaming(upgrader), http.MethodPost, url)
	if err != nil {
		return err
	}
	// The upgrade does not heed the context while it waits for a runtime that hangs.
	done := make(chan error, 1)
	go func() {
		var stdout, stderr bytes.Buffer
		err := executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdout: &stdout, Stderr: &stderr})
		switch {
		case ctx.Err() != nil:
			return
		case err != nil && stderr.Len() > 0:
			err = fmt.Errorf("%s", bytes.TrimSpace(stderr.Bytes()))
		case err == nil && !strings.Contains(stdout.String(), want):
			err = fmt.Errorf("%s gave %q, want %q", args, &stdout, want)
		}
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return fmt.Errorf("exec in %s: %w", pod.Name, ctx.Err())
	}
}

// fetch requires that one pod gets another's answer at this address.
func (o *Oracle) fetch(ctx context.Context, from, to *corev1.Pod, address string) error {
	return o.smoke(ctx, from, to.Name, "get", fmt.Sprintf("http://%s:%d", address, serverPort))
}

func (o *Oracle) resolveClusterName(ctx context.Context, from *corev1.Pod) error {
	// A short name needs the search list too.
	return o.smoke(ctx, from, ".", "resolve", "kubernetes.default")
}

func (o *Oracle) resolveOutsideName(ctx context.Context, from *corev1.Pod) error {
	return o.smoke(ctx, from, ".", "resolve", o.OutsideName)
}
