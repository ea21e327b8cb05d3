package netpolicy

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"

	"leadline/lib/base/stored"
	"leadline/lib/kube"
)

// reader is a node's hold on the directory.
type reader struct {
	marks, items kube.Mirrors[*corev1.ConfigMap, *corev1.ConfigMapList]
	// decoded has the pod of each entry that was there at the last look.
	decoded map[*corev1.ConfigMap]*corev1.Pod
	// direct serves until there is a directory, if the node may list all pods: so it is while the masters' charm is one that keeps none.
	direct  *kube.Mirrors[*corev1.Pod, *corev1.PodList]
	mayList bool
}

func newReader(ctx context.Context, client kubernetes.Interface, changed chan<- struct{}) *reader {
	items := kube.Mirrors[*corev1.ConfigMap, *corev1.ConfigMapList]{
		In: func(namespace string) kube.Collection[*corev1.ConfigMapList] {
			return client.CoreV1().ConfigMaps(namespace)
		}, Changed: changed,
		Trim: func(item *corev1.ConfigMap) *corev1.ConfigMap { item.Labels = nil; return trimItem(item) },
	}
	ctx, cancel := context.WithTimeout(ctx, kube.Timeout)
	defer cancel()
	_, refused := client.CoreV1().Pods("").List(ctx, metav1.ListOptions{Limit: 1})
	return &reader{marks: items, items: items, direct: podMirrors(client, changed), mayList: refused == nil}
}

// peers returns pods that include those of the groups, and whether all of these have been listed. It follows them until the next call.
func (r *reader) peers(ctx context.Context, groups map[string]group) (pods []*corev1.Pod, complete bool) {
	pods, complete = r.listed(ctx, groups)
	if r.mayList = r.mayList && !complete; r.mayList {
		return r.direct.Keep(ctx, allPods())
	}
	r.direct.Keep(ctx)
	return pods, complete
}

func (r *reader) listed(ctx context.Context, groups map[string]group) (pods []*corev1.Pod, complete bool) {
	marks, answered := r.marks.Keep(ctx, kube.Scope{Namespace: kube.DirectoryNamespace, Fields: fields.OneTermEqualSelector(metav1.ObjectNameField, grouped).String()})
	if !answered {
		return nil, false
	}
	scopes, awaited := []kube.Scope{{Namespace: kube.DirectoryNamespace, Labels: entryLabel}}, []string{whole}
	if len(marks) > 0 {
		if awaited = slices.Collect(maps.Keys(groups)); len(groups) <= mostScopes {
			scopes = nil
			for name := range groups {
				scopes = append(scopes, kube.Scope{Namespace: kube.DirectoryNamespace, Labels: groupLabel(name)})
			}
		}
	}
	items, _ := r.items.Keep(ctx, scopes...) // The marks tell more.
	before, marked := r.decoded, map[string]bool{}
	r.decoded = make(map[*corev1.ConfigMap]*corev1.Pod, len(items))
	for _, item := range items {
		if !strings.HasPrefix(item.Name, entryPrefix) {
			marked[item.Name] = true
			continue
		}
		pod := before[item]
		if pod == nil {
			e, err := stored.Decode[entry](item.Name, []byte(item.Data[entryField]))
			if err != nil {
				continue // The publisher writes a damaged entry anew.
			}
			pod = e.pod()
		}
		r.decoded[item], pods = pod, append(pods, pod)
	}
	return pods, !slices.ContainsFunc(awaited, func(name string) bool { return !marked[name] })
}
