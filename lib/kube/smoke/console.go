package smoke

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"

	"leadline/lib/kube"
)

// Console reaches into a running pod.
type Console interface {
	// Exec runs the smoke program there, and returns what it printed, trimmed.
	Exec(ctx context.Context, pod *corev1.Pod, args ...string) (string, error)
	Logs(ctx context.Context, pod *corev1.Pod) (string, error)
}

// Kubelets is the Console that kubectl uses: through the API server to the pod's kubelet.
type Kubelets struct{ Client *kube.Client }

// Exec implements Console. When the program fails, the error is what it said.
func (k Kubelets) Exec(ctx context.Context, pod *corev1.Pod, args ...string) (string, error) {
	url := k.Client.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("exec").
		VersionedParams(&corev1.PodExecOptions{
			Container: name, Command: append([]string{"/" + name}, args...), Stdout: true, Stderr: true,
		}, scheme.ParameterCodec).Timeout(0).URL()
	executor, err := remotecommand.NewSPDYExecutor(k.Client.Config, http.MethodPost, url)
	if err != nil {
		return "", err
	}
	var stdout, stderr bytes.Buffer
	err = executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdout: &stdout, Stderr: &stderr})
	if _, exited := errors.AsType[exec.ExitError](err); exited && stderr.Len() > 0 {
		return "", errors.New(strings.TrimSpace(stderr.String()))
	} else if err != nil {
		return "", err
	}
	return strings.TrimSpace(stdout.String()), nil
}

// Logs implements Console.
func (k Kubelets) Logs(ctx context.Context, pod *corev1.Pod) (string, error) {
	log, err := k.Client.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{Container: name}).Do(ctx).Raw()
	return string(log), err
}
