package smoke

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"leadline/lib/kube"
	"leadline/lib/kube/workload"
)

const (
	name = "smoke"
	// port is where the smoke program serves.
	port = 8080

	namespaceLabel   = kube.Prefix + "smoke-test"
	runnerAnnotation = kube.Prefix + "runner"
	podLabel         = kube.Prefix + "pod"

	// maxNodes bounds the pairs of pods, and so the time, on a large cluster.
	maxNodes = 5
	// abandoned is an age that no running Test reaches, even if each step takes nearly all of its limit.
	abandoned = time.Hour
)

// site is what one Test puts in the cluster.
type site struct {
	Test
	nodes     []corev1.Node
	namespace string
	// pods has one pod on each of nodes, or two on the only one.
	pods []*corev1.Pod
	// service leads to the last pod alone, so that its traffic has to cross nodes.
	service *corev1.Service
}

func (s *site) start(ctx context.Context) error {
	nodes, err := s.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("cannot list the nodes: %w", err)
	}
	if s.nodes = choose(nodes.Items); len(s.nodes) == 0 {
		return fmt.Errorf("no node is Ready and uncordoned, of %d; juju status says why", len(nodes.Items))
	}
	if err := s.create(ctx); err != nil {
		return fmt.Errorf("cannot create the test's objects: %w", err)
	}
	return eventually(ctx, func() error {
		var causes []error
		for i := range s.pods {
			causes = append(causes, s.refresh(ctx, i))
		}
		if final, ok := errors.AsType[hopeless](errors.Join(causes...)); ok {
			return final
		}
		return cmp.Or(causes...)
	})
}

// refresh returns nil once pod i is ready.
func (s *site) refresh(ctx context.Context, i int) error {
	if workload.Ready(s.pods[i]) {
		return nil
	}
	pod, err := s.Client.CoreV1().Pods(s.namespace).Get(ctx, s.pods[i].Name, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("cannot read the test's pod: %w", err)
	}
	if s.pods[i] = pod; workload.Ready(pod) {
		return nil
	}
	obstacle := workload.Diagnose(ctx, s.Client, pod)
	err = errors.New("a pod " + obstacle.Text)
	if obstacle.Trouble >= workload.NoImage {
		return hopeless{err}
	}
	return err
}

// choose picks a master first and a worker last, where there are both. Of a large
// cluster it takes a sample, a new one each time.
func choose(all []corev1.Node) []corev1.Node {
	rand.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	var masters, workers []corev1.Node
	for _, node := range all {
		if !kube.Ready(&node) || node.Spec.Unschedulable {
			continue
		}
		if _, master := node.Labels[kube.ControlPlaneLabel]; master {
			masters = append(masters, node)
		} else {
			workers = append(workers, node)
		}
	}
	workers = workers[:min(len(workers), maxNodes-min(len(masters), 1))]
	return slices.Concat(masters[:min(len(masters), maxNodes-len(workers))], workers)
}

func (s *site) create(ctx context.Context) error {
	core := s.Client.CoreV1()
	// A namespace takes seconds to go, so each Test has a new one.
	namespace, err := core.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name:        fmt.Sprintf("leadline-smoke-%06x", rand.N(1<<24)),
		Labels:      map[string]string{namespaceLabel: "true"},
		Annotations: map[string]string{runnerAnnotation: s.Runner},
	}}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	s.namespace = namespace.Name
	// With an account of their own, the pods need not wait for the default one.
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}, AutomountServiceAccountToken: new(false)}
	if _, err := core.ServiceAccounts(s.namespace).Create(ctx, account, metav1.CreateOptions{}); err != nil {
		return err
	}
	count := max(len(s.nodes), 2)
	// The Service comes first: until its pod is ready kube-proxy refuses
	// connections, which is quicker to try again than a time-out.
	s.service, err = core.Services(s.namespace).Create(ctx, &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.ServiceSpec{
		Type: corev1.ServiceTypeNodePort, IPFamilyPolicy: new(corev1.IPFamilyPolicyPreferDualStack),
		Selector: map[string]string{podLabel: strconv.Itoa(count - 1)},
		Ports:    []corev1.ServicePort{{Port: 80, TargetPort: intstr.FromInt32(port)}},
	}}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	for i := range count {
		pod, err := core.Pods(s.namespace).Create(ctx, s.pod(i), metav1.CreateOptions{})
		if err != nil {
			return err
		}
		s.pods = append(s.pods, pod)
	}
	return nil
}

func (s *site) pod(i int) *corev1.Pod {
	// An affinity, unlike a node's name, puts the scheduler to the test too.
	place := corev1.NodeSelectorTerm{MatchFields: []corev1.NodeSelectorRequirement{
		{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{s.nodes[i%len(s.nodes)].Name}},
	}}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%s-%d", name, i), Labels: map[string]string{podLabel: strconv.Itoa(i)}},
		Spec: corev1.PodSpec{
			ServiceAccountName:            name,
			RestartPolicy:                 corev1.RestartPolicyNever,
			ActiveDeadlineSeconds:         new(int64(abandoned.Seconds())),
			TerminationGracePeriodSeconds: new(int64(1)),
			Tolerations:                   []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			Affinity: &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
				RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{place}},
			}},
			Containers: []corev1.Container{{
				Name:                     name,
				Image:                    s.Image,
				ImagePullPolicy:          corev1.PullNever,
				Args:                     []string{"serve"},
				SecurityContext:          workload.Confined(),
				TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
			}},
		},
	}
}

// cleanUp deletes this Test's namespace and those of killed ones, and does not wait for them to go.
func (s *site) cleanUp(ctx context.Context) error {
	core := s.Client.CoreV1()
	list, err := core.Namespaces().List(ctx, metav1.ListOptions{LabelSelector: namespaceLabel})
	if err != nil {
		return fmt.Errorf("cannot list the test's namespaces: %w", err)
	}
	var failures []error
	for _, namespace := range list.Items {
		inUse := namespace.Annotations[runnerAnnotation] != s.Runner && time.Since(namespace.CreationTimestamp.Time) < abandoned
		if inUse || namespace.DeletionTimestamp != nil {
			continue
		}
		// The namespace's controller would begin on these only after five seconds.
		_ = s.Client.NetworkingV1().NetworkPolicies(namespace.Name).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{})
		_ = core.Pods(namespace.Name).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{})
		if err := core.Namespaces().Delete(ctx, namespace.Name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
			failures = append(failures, fmt.Errorf("cannot delete namespace %s: %w", namespace.Name, err))
		}
	}
	return errors.Join(failures...)
}
