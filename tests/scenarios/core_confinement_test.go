//go:build scenario

package scenarios

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"
)

func TestCoreKeepsUsersOffMachines(t *testing.T) {
	c := core(t)
	c.apply(confinementManifest)
	kubeconfig, _ := c.fetchKubeconfig("--user=tenant", "--role=cluster-admin", "--namespace=stall")
	c.cleanup(func(context.Context) error {
		_, err := c.tryRun(master, "user-delete", "name=tenant")
		return err
	})
	c.eventually("the mark on the user's namespace", 10*time.Second, func() error {
		_, err := c.tryKubectl("get", "clusterrolebinding", "leadline:confined:stall")
		return err
	})
	checkConfinement(caller{t, "the user", c.clientWith(kubeconfig, 0)}, c.restConfig(), c.nodeOn(0), c.nodeOn(1))

	// An administrator's template becomes pods, through Kubernetes' own controllers.
	c.kubectl("--namespace=stall", "wait", "--for=jsonpath={.status.replicas}=1", "deployment/exporter")
}

// confinementManifest has a user's namespace, with an administrator's workloads and a powerful account in it, and an
// operator's. Its pods fit no node: only the API's answers matter.
const confinementManifest = `apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Namespace, metadata: {name: stall, labels: {pod-security.kubernetes.io/audit: restricted}}}
- {apiVersion: v1, kind: Namespace, metadata: {name: works}}
- {apiVersion: v1, kind: Namespace, metadata: {name: open, labels: {pod-security.kubernetes.io/enforce: privileged}}}
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: robot, namespace: open}}
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: robot, namespace: stall}}
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: robot, namespace: works}}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: robot}, rules: [{apiGroups: [""], resources: [pods, pods/exec], verbs: [create]}]}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: robot},
   roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: robot}, subjects: [{kind: ServiceAccount, namespace: stall, name: robot}]}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: robot, namespace: works},
   roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: robot}, subjects: [{kind: ServiceAccount, namespace: works, name: robot}]}
- {apiVersion: v1, kind: Service, metadata: {name: front, namespace: stall}, spec: {type: LoadBalancer, loadBalancerClass: example.test/none, ports: [{port: 80}]}}
- {apiVersion: v1, kind: Pod, metadata: {name: plain, namespace: stall}, spec: &plain {serviceAccountName: robot, nodeSelector: {no-such: node}, containers: [{name: c, image: i}]}}
- {apiVersion: v1, kind: Pod, metadata: {name: plain, namespace: works}, spec: *plain}
- {apiVersion: v1, kind: Pod, metadata: {name: exporter, namespace: stall}, spec: &exporter {serviceAccountName: robot, hostPID: true, nodeSelector: {no-such: node}, containers: [{name: c, image: i}]}}
- {apiVersion: v1, kind: Pod, metadata: {name: exporter, namespace: works}, spec: *exporter}
- {apiVersion: v1, kind: Pod, metadata: {name: exporter, namespace: open}, spec: *exporter}
- {apiVersion: apps/v1, kind: Deployment, metadata: {name: exporter, namespace: stall},
   spec: {selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: *exporter}}}
`

// caller makes requests that change nothing.
type caller struct {
	t      *testing.T
	name   string
	client kubernetes.Interface
}

// try posts a YAML body, or merges it into what is at a path that ends in "!". It requires a refusal by
// policy that names forbidden or, if that is empty, none.
func (c caller) try(path, body, forbidden string) {
	c.t.Helper()
	data, err := yaml.YAMLToJSON([]byte(body))
	if err != nil {
		c.t.Fatalf("%s: %v", body, err)
	}
	request := c.client.CoreV1().RESTClient().Post().SetHeader("Content-Type", "application/json")
	path, patch := strings.CutSuffix(path, "!")
	if patch {
		request = c.client.CoreV1().RESTClient().Patch(types.StrategicMergePatchType)
	}
	if body != "" {
		request = request.Param("dryRun", metav1.DryRunAll).Body(data)
	}
	err = request.AbsPath(path).Throttle(nil).Do(c.t.Context()).Error()
	// A session that is admitted gets as far as looking for the pod's node.
	admitted := err == nil || strings.Contains(err.Error(), "does not have a host assigned")
	if forbidden == "" && !admitted || forbidden != "" && (admitted || !strings.Contains(err.Error(), "confined to a namespace") || !strings.Contains(err.Error(), forbidden)) {
		c.t.Errorf("%s: %s %s: got %v, want a refusal of %q", c.name, path, body, err, forbidden)
	}
}

func checkConfinement(user caller, config *rest.Config, masterNode, workerNode string) {
	t := user.t
	admin := caller{t, "the administrator", kubernetes.NewForConfigOrDie(config)}
	robotOf := func(namespace string) caller {
		const account = "robot"
		pod := &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: "plain"}
		request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{BoundObjectRef: pod}}
		token, err := admin.client.CoreV1().ServiceAccounts(namespace).CreateToken(t.Context(), account, request, metav1.CreateOptions{})
		if err != nil {
			t.Fatal(err)
		}
		own := rest.AnonymousClientConfig(config)
		own.BearerToken = token.Status.Token
		return caller{t, namespace + "/" + account, kubernetes.NewForConfigOrDie(own)}
	}
	borrowed, operator := robotOf("stall"), robotOf("works")

	const (
		v1, apps, batch = "/api/v1/namespaces/stall/", "/apis/apps/v1/namespaces/stall/", "/apis/batch/v1/namespaces/stall/"
		hostPath        = "volumes: [{name: v, hostPath: {path: /etc/leadline}}]"
	)
	spec := func(pod, container string) string {
		return fmt.Sprintf("{serviceAccountName: robot, containers: [{name: c, image: i, %s}], %s}", container, pod)
	}
	object := func(fields string) string { return "{metadata: {name: new}, " + fields + "}" }
	for _, c := range []struct{ pod, container, forbidden string }{
		{"", "", ""},
		{"nodeName: " + workerNode + ", volumes: [{name: v, emptyDir: {}}], tolerations: [{key: gpu, operator: Exists}], securityContext: {runAsUser: 0}",
			"ports: [{containerPort: 80}], securityContext: {privileged: false, capabilities: {add: [CHOWN]}}, livenessProbe: {httpGet: {port: 80}}", ""},
		{hostPath, "", "hostPath"},
		{"hostNetwork: true", "", "hostNetwork"},
		{"hostPID: true", "", "hostPID"},
		{"hostIPC: true", "", "hostIPC"},
		{"", "securityContext: {privileged: true}", "privileged:"},
		{"initContainers: [{name: d, image: i, securityContext: {privileged: true}}]", "", "privileged:"},
		{"", "securityContext: {capabilities: {add: [SYS_ADMIN]}}", "capabilities"},
		{"", "ports: [{containerPort: 80, hostPort: 6443}]", "hostPort"},
		{"securityContext: {appArmorProfile: {type: Unconfined}}", "", "Unconfined"},
		{"", "securityContext: {seLinuxOptions: {type: spc_t}}", "SELinux"},
		{"", "lifecycle: {preStop: {httpGet: {host: 127.0.0.1, port: 80}}}", "with a host"},
		{"nodeName: " + masterNode, "", "nodeName"},
		{"tolerations: [{operator: Exists}]", "", "tolerations"},
		{"tolerations: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]", "", "tolerations"},
	} {
		pod := object("spec: " + spec(c.pod, c.container))
		user.try(v1+"pods", pod, c.forbidden)
		borrowed.try("/api/v1/namespaces/works/pods", pod, c.forbidden)
		borrowed.try("/api/v1/namespaces/open/pods", pod, "")
		admin.try(v1+"pods", pod, "")
		operator.try("/api/v1/namespaces/works/pods", pod, "")
	}

	borrowed.try("/api/v1/namespaces/works/pods/exporter/exec", "", "hostPID")
	borrowed.try("/api/v1/namespaces/open/pods/exporter/exec", "", "")
	operator.try("/api/v1/namespaces/works/pods/exporter/exec", "", "")

	const selected = "spec: {selector: {matchLabels: {app: b}}, template: %s}"
	for path, fields := range map[string]string{
		apps + "deployments": selected, apps + "replicasets": selected, apps + "statefulsets": selected, apps + "daemonsets": selected,
		v1 + "replicationcontrollers": "spec: {template: %s}", v1 + "podtemplates": "template: %s",
		batch + "jobs": "spec: {template: %s}", batch + "cronjobs": "spec: {schedule: '@daily', jobTemplate: {spec: {template: %s}}}",
	} {
		holding := func(pod string) string {
			if strings.HasSuffix(path, "jobs") {
				pod = "restartPolicy: Never, " + pod
			}
			return object(fmt.Sprintf(fields, "{metadata: {labels: {app: b}}, spec: "+spec(pod, "")+"}"))
		}
		user.try(path, holding(""), "")
		user.try(path, holding(hostPath), "hostPath")
		admin.try(path, holding(hostPath), "")
	}

	const debugger = "spec: {ephemeralContainers: [{name: e, image: i, securityContext: {privileged: %t}}]}"
	for _, c := range []struct{ path, body, forbidden string }{
		{v1 + "pods/plain/ephemeralcontainers!", fmt.Sprintf(debugger, false), ""},
		{v1 + "pods/plain/ephemeralcontainers!", fmt.Sprintf(debugger, true), "privileged:"},
		{v1 + "pods/exporter/ephemeralcontainers!", fmt.Sprintf(debugger, false), "hostPID"},
		{v1 + "pods/exporter!", "metadata: {labels: {a: b}}", ""},
		{v1 + "pods/exporter!", "spec: {containers: [{name: c, image: other}]}", "hostPID"},
		{apps + "deployments/exporter!", "spec: {replicas: 0}", ""},
		{apps + "deployments/exporter!", "spec: {template: {spec: {containers: [{name: c, image: other}]}}}", "hostPID"},
		{v1 + "pods/plain/portforward", "", ""},
		{v1 + "pods/exporter/portforward", "", "hostPID"},
		{v1 + "pods/plain/exec", "", ""},
		{v1 + "pods/exporter/exec", "", "hostPID"},
		{v1 + "pods/exporter/attach", "", "hostPID"},
		{v1 + "pods/plain/binding", "{metadata: {name: plain}, target: {name: " + masterNode + "}}", "Binding"},
		{apps + "controllerrevisions", object("data: {spec: {}}"), "ControllerRevision"},
		{v1 + "!", "metadata: {labels: {team: a}}", ""},
		{v1 + "!", "metadata: {labels: {pod-security.kubernetes.io/enforce: privileged}}", "Pod Security labels"},
		{v1 + "status!", "metadata: {labels: {pod-security.kubernetes.io/audit: null}}", "Pod Security labels"},
		{v1 + "services", object("spec: {ports: [{port: 80}]}"), ""},
		{v1 + "services/front!", "spec: {externalIPs: [192.0.2.1]}", "externalIPs"},
		{v1 + "services/front/status!", "status: {loadBalancer: {ingress: [{ip: 192.0.2.1}]}}", "status"},
	} {
		user.try(c.path, c.body, c.forbidden)
		admin.try(c.path, c.body, "")
	}
}
