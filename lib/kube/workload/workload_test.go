package workload

import (
	"errors"
	"testing"
	"time"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"

	"leadline/lib/base/options"
	"leadline/lib/base/reason"
	"leadline/lib/kube"
)

const codeDown reason.Code = "down"

func web() System { return System{Namespace: "shop", Name: "web"} }

func podOf(s System, name string, status corev1.PodStatus) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: name, Labels: s.Labels()}, Spec: corev1.PodSpec{NodeName: "n1"}, Status: status}
}

func ready() corev1.PodStatus {
	return corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
}

func waiting(why string) corev1.PodStatus {
	state := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: why, Message: "it says"}}
	return corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Image: "web:1", State: state}}}
}

func TestDiagnose(t *testing.T) {
	in := func(status corev1.PodStatus) *corev1.Pod { return podOf(web(), "a", status) }
	exited := func(restarts int32, policy corev1.RestartPolicy, output string) *corev1.Pod {
		state := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "Error", ExitCode: 2, Message: output}}
		pod := in(corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{RestartCount: restarts, State: state}}})
		pod.Spec.RestartPolicy = policy
		return pod
	}
	unschedulable := corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: "no room. preemption: no"}
	for want, pod := range map[Obstacle]*corev1.Pod{
		{Starting, "waits for the scheduler"}:               {},
		{Unschedulable, "cannot be scheduled: no room"}:     {Status: corev1.PodStatus{Conditions: []corev1.PodCondition{unschedulable}}},
		{Starting, "is starting on n1"}:                     exited(1, corev1.RestartPolicyAlways, "once is no crash"),
		{Crashing, "crashes on n1: last line"}:              exited(2, corev1.RestartPolicyAlways, "first line\nlast line\n"),
		{Crashing, "crashes on n1: Error, exit status 2"}:   exited(0, corev1.RestartPolicyNever, ""),
		{NoImage, "lacks image web:1 on n1"}:                in(waiting("ErrImageNeverPull")),
		{NoImage, "cannot pull image web:1 on n1: it says"}: in(waiting("ImagePullBackOff")),
		{Stuck, "cannot start on n1: it says"}:              in(waiting("CreateContainerConfigError")),
		{Stuck, "failed on n1: Evicted"}:                    in(corev1.PodStatus{Phase: corev1.PodFailed, Reason: "Evicted"}),
	} {
		if got := Diagnose(t.Context(), fake.NewSimpleClientset(), pod); got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

func TestDiagnoseQuotesTheLatestWarning(t *testing.T) {
	event := func(name string, at int64, message string) *corev1.Event {
		return &corev1.Event{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}, LastTimestamp: metav1.NewTime(time.Unix(at, 0)), Message: message}
	}
	client := fake.NewSimpleClientset(event("a", 1, "early"), event("b", 3, "rpc error: code = Unknown desc = no addresses"), event("c", 2, "later"))
	if got := Diagnose(t.Context(), client, podOf(web(), "a", waiting("ContainerCreating"))); got != (Obstacle{Stuck, "is not ready on n1: no addresses"}) {
		t.Errorf("got %v", got)
	}
}

func TestAvailableGoesByItsOwnLivePods(t *testing.T) {
	db := System{Namespace: "shop", Name: "db"}
	leaving := podOf(web(), "leaving", ready())
	leaving.DeletionTimestamp = new(metav1.Now())
	starting, noImage := podOf(web(), "a", waiting("ContainerCreating")), podOf(web(), "b", waiting("ErrImageNeverPull"))
	for want, pods := range map[string][]runtime.Object{
		"":                            {noImage, podOf(web(), "c", ready())},
		"web lacks image web:1 on n1": {starting, noImage, podOf(web(), "c", waiting("RunContainerError"))},
		"web has no pod yet": {
			leaving, podOf(web(), "failed", corev1.PodStatus{Phase: corev1.PodFailed}),
			podOf(db, "db", ready()), podOf(System{Namespace: "other", Name: "web"}, "namesake", ready()),
		},
	} {
		monitor := Monitor{Client: fake.NewSimpleClientset(pods...), Systems: []System{web(), db}}
		cause := reason.Of(monitor.Available(t.Context(), web(), codeDown))
		if (cause == nil) != (want == "") || cause != nil && (cause.Line() != want || cause.Level != reason.LevelNote) {
			t.Errorf("got %#v, want %q", cause, want)
		}
	}
}

func TestOnlyAStartThatLastsIsRemarkedOn(t *testing.T) {
	now := time.Unix(1e9, 0)
	young, old := metav1.NewTime(now.Add(-startGrace/2)), metav1.NewTime(now.Add(-startGrace))
	pod := func(created metav1.Time, status corev1.PodStatus) *corev1.Pod {
		p := podOf(web(), "a", status)
		p.CreationTimestamp = created
		return p
	}
	deployment := func(created metav1.Time) *appsv1.Deployment {
		d := web().OnMaster(nil, corev1.Container{})
		d.CreationTimestamp = created
		return d
	}
	rebooted := corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: young}}}
	probeFailed := &corev1.Event{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "e"}, Message: "Readiness probe failed"}
	for name, test := range map[string]struct {
		object runtime.Object
		quiet  bool
	}{
		"a new pod":         {pod(young, corev1.PodStatus{}), true},
		"after a reboot":    {pod(old, rebooted), true},
		"never ready":       {pod(old, corev1.PodStatus{}), false},
		"new, and crashing": {pod(young, waiting("CrashLoopBackOff")), false},
		"new, and no image": {pod(young, waiting("ErrImageNeverPull")), false},
		"no pod yet":        {deployment(young), true},
		"no pod for long":   {deployment(old), false},
	} {
		monitor := Monitor{Client: fake.NewSimpleClientset(test.object, probeFailed), Systems: []System{web()}, Now: func() time.Time { return now }}
		if note := reason.Of(monitor.Available(t.Context(), web(), codeDown)); note == nil || note.Quiet != test.quiet {
			t.Errorf("%s: got %#v", name, note)
		}
	}
}

func TestOneListServesAll(t *testing.T) {
	db := System{Namespace: "data", Name: "db", App: "postgres"}
	client := fake.NewSimpleClientset(podOf(db, "db", ready()), podOf(web(), "a", waiting("ErrImageNeverPull")))
	monitor := Monitor{Client: client, Systems: []System{web(), db}}
	if monitor.Available(t.Context(), web(), codeDown) == nil || monitor.Available(t.Context(), db, codeDown) != nil || len(client.Actions()) != 1 {
		t.Errorf("want only db to serve, after one request; made %v", client.Actions())
	}
	broken := errors.New("no answer")
	client.PrependReactor("list", "pods", func(k8stesting.Action) (bool, runtime.Object, error) { return true, nil, broken })
	monitor = Monitor{Client: client, Systems: monitor.Systems}
	if err := monitor.Available(t.Context(), web(), codeDown); !errors.Is(err, broken) {
		t.Errorf("with no list, the error is %v", err)
	}
}

func TestOnMasterToleratesItsTaintsAndIsReadBack(t *testing.T) {
	deployment := web().OnMaster([]options.Taint{{Key: "reserved"}}, corev1.Container{Image: "web:1"})
	pod := &deployment.Spec.Template.Spec
	_, onMaster := pod.NodeSelector[kube.ControlPlaneLabel]
	if !onMaster || !pod.Tolerations[0].ToleratesTaint(logr.Discard(), &corev1.Taint{Key: "reserved", Value: "yes", Effect: corev1.TaintEffectNoSchedule}, false) {
		t.Errorf("it selects %v and tolerates %v", pod.NodeSelector, pod.Tolerations)
	}
	pod.Containers = append([]corev1.Container{{Name: "injected", Image: "sidecar:1"}}, pod.Containers...)
	for want, client := range map[string]*fake.Clientset{"": fake.NewSimpleClientset(), "web:1": fake.NewSimpleClientset(deployment)} {
		if got, err := web().Container(t.Context(), client); got.Image != want || err != nil {
			t.Errorf("got %q, %v, want %q", got.Image, err, want)
		}
	}
}
