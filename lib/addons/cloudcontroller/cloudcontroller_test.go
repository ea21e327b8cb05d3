package cloudcontroller

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"leadline/lib/interfaces/cloudrel"
	"leadline/lib/juju"
	"leadline/lib/kube"
)

func startedNode(name string, labels map[string]string) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}
	node.Status.NodeInfo.KubeletVersion = "v1.34.3"
	return node
}

func TestNodesAreHandedOverOnceAMasterHasGoneWell(t *testing.T) {
	ctx, now := t.Context(), time.Now()
	client := fake.NewClientset(startedNode("a", nil), startedNode("b", nil), startedNode("master", map[string]string{kube.ControlPlaneLabel: ""}))
	want := func(when, taints string) {
		t.Helper()
		nodes, err := listNodes(ctx, client)
		var got []string
		for _, node := range nodes {
			if tainted(&node) {
				got = append(got, node.Spec.ProviderID)
			}
		}
		if err != nil || fmt.Sprint(got) != taints {
			t.Errorf("%s: tainted are %v (%v), want %s", when, got, err, taints)
		}
	}
	hand := func(at time.Time) (string, time.Time) {
		waiting, since, err := handOver(ctx, client, map[string]string{"a": "id:a", "b": "id:b", "master": "id:master"}, at)
		if err != nil {
			t.Fatal(err)
		}
		return waiting, since
	}

	hand(now)
	if waiting, since := hand(now.Add(time.Hour)); waiting != "master" || now.Sub(since).Abs() > time.Second {
		t.Errorf("%s waits since %s, want the master since the first time", waiting, since)
	}
	want("until the controller has shown that it works", "[id:master]")

	if err := edit(ctx, client, "master", func(node *corev1.Node) { node.Spec.Taints = nil }); err != nil {
		t.Fatal(err)
	}
	hand(now)
	want("after that", "[id:a id:b]")

	if err := takeBack(ctx, client); err != nil {
		t.Fatal(err)
	}
	want("with the controller gone", "[]")
}

func TestALeaseShowsARivalUntilItEnds(t *testing.T) {
	now := time.Now()
	client := fake.NewClientset(&coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: leaseName},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("elsewhere_1f"), RenewTime: new(metav1.NewMicroTime(now))},
	})
	if err := (pods{}).rival(t.Context(), client, now); fmt.Sprint(err) != "another cloud controller runs on elsewhere: remove it, or set controller-manager=false on the integrator" {
		t.Errorf("got %v", err)
	}
	if err := (pods{}).rival(t.Context(), client, now.Add(time.Minute)); err != nil {
		t.Errorf("a minute later: %v", err)
	}
	if err := client.Tracker().Add(&appsv1.DaemonSet{ObjectMeta: system().Meta()}); err != nil {
		t.Fatal(err)
	}
	if err := (pods{}).rival(t.Context(), client, now); err != nil {
		t.Errorf("between two pods of our own: %v", err)
	}
}

func TestAReleasedLeaseShowsNoRival(t *testing.T) {
	now := time.Now()
	client := fake.NewClientset(&coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: leaseName},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new(""), RenewTime: new(metav1.NewMicroTime(now))},
	})
	if err := (pods{}).rival(t.Context(), client, now); err != nil {
		t.Error(err)
	}
}

func TestLastComplaint(t *testing.T) {
	const log = `E1 node_controller.go:244] error syncing 'a': failed to get instance metadata for node a: no such VM, requeuing
E2 node_controller.go:244] error syncing 'b': listing: \"refused: \\\"forbidden\\\"\", requeuing
`
	for node, want := range map[string]string{"a": "no such VM", "b": "listing: refused: forbidden", "c": ""} {
		if got := lastErrorIn(log, node); got != want {
			t.Errorf("%s: got %q, want %q", node, got, want)
		}
	}
}

func TestAPrivateCAIsWhereTheControllerLooks(t *testing.T) {
	for ca, want := range map[string][]corev1.EnvVar{"": nil, "PEM": {{Name: "SSL_CERT_DIR", Value: cloudrel.ConfigFolder}}} {
		secret, pod := objectsOf(t, Manager{Controller: cloudrel.Controller{Cloud: "opennebula", CA: ca}})
		file, env := string(secret.Data[cloudrel.CAFile]), pod.Spec.Containers[0].Env
		if file != ca || !slices.Equal(env, want) {
			t.Errorf("with the CA %q, the file holds %q and the environment %v", ca, file, env)
		}
	}
}

func objectsOf(t *testing.T, m Manager) (secret *corev1.Secret, pod corev1.PodTemplateSpec) {
	t.Helper()
	m.Kubernetes = cmp.Or(m.Kubernetes, "1.34.3")
	set, err := m.Set()
	if err != nil {
		t.Fatal(err)
	}
	for _, object := range set.Typed {
		switch object := object.(type) {
		case *corev1.Secret:
			secret = object
		case *appsv1.DaemonSet:
			pod = object.Spec.Template
		}
	}
	return secret, pod
}

func TestAProxysPasswordIsOnlyInTheSecret(t *testing.T) {
	const proxy = "http://user:hunter2@proxy.test:3128"
	files := juju.Proxy{HTTPS: proxy}.Environment()
	secret, pod := objectsOf(t, Manager{Controller: cloudrel.Controller{Cloud: "openstack"}, Configuration: cloudrel.Configuration{Files: files}})
	given := map[string]string{}
	for _, variable := range pod.Spec.Containers[0].Env {
		if variable.ValueFrom == nil {
			continue
		}
		value, found := secret.Data[variable.ValueFrom.SecretKeyRef.Key]
		if given[variable.Name] = string(value); !found {
			t.Errorf("the pod cannot start: the Secret has nothing for %s", variable.Name)
		}
	}
	if given["HTTPS_PROXY"] != proxy || strings.Contains(pod.String(), "hunter2") {
		t.Errorf("the Secret gives %v, and the pod is %s", given, &pod)
	}
}

func TestEachCloudHasAnImageOfEachKubernetesThatIsBuilt(t *testing.T) {
	pinned, err := filepath.Glob("../../../pins/kubernetes-1.*")
	if err != nil || len(pinned) == 0 {
		t.Fatal("no series is pinned", err)
	}
	for _, series := range append(pinned, "1.33", "1.34") {
		minor := filepath.Ext(series)[1:]
		for cloud, tag := range map[string]string{"gce": ":v%s.", "ec2": ":v1.%s.", "openstack": ":v1.%s."} {
			_, pod := objectsOf(t, Manager{Controller: cloudrel.Controller{Cloud: cloud}, Kubernetes: "1." + minor + ".0"})
			if image := pod.Spec.Containers[0].Image; !strings.Contains(image, fmt.Sprintf(tag, minor)) {
				t.Errorf("Kubernetes 1.%s gets %s", minor, image)
			}
		}
	}
}

func TestAnUnlistedKubernetesGetsTheNearestImage(t *testing.T) {
	for release, want := range map[string]string{"1.20.0": ":v32.2.5", "1.33.4": ":v33.4.0", "1.99.0": ":v37.0.1"} {
		_, pod := objectsOf(t, Manager{Controller: cloudrel.Controller{Cloud: "gce"}, Kubernetes: release})
		if image := pod.Spec.Containers[0].Image; !strings.HasSuffix(image, want) {
			t.Errorf("Kubernetes %s gets %s, want %s", release, image, want)
		}
	}
}

func TestAControllerThatOnlyInitialisesNodesDoesNotBalance(t *testing.T) {
	for _, none := range []bool{false, true} {
		_, template := objectsOf(t, Manager{Controller: cloudrel.Controller{Cloud: "openstack", NoBalancers: none}})
		pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
		pod.Name, pod.Namespace, pod.Status.Phase = name, metav1.NamespaceSystem, corev1.PodRunning
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		if balances, err := Balances(t.Context(), fake.NewClientset(pod)); balances == none || err != nil {
			t.Errorf("with NoBalancers %t it balances: %t, %v", none, balances, err)
		}
	}
}
