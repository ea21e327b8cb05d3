package confine_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	reviewv1 "k8s.io/api/admission/v1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"leadline/lib/kube/confine"
)

// knock asks about the pod shop/web, which has a spec in YAML.
func knock(t *testing.T, spec, body string) *httptest.ResponseRecorder {
	t.Helper()
	var pod corev1.Pod
	if err := yaml.UnmarshalStrict([]byte("{"+spec+"}"), &pod.Spec); err != nil {
		t.Fatal(err)
	}
	reply := httptest.NewRecorder()
	confine.Doorkeeper{Pod: func(_ context.Context, namespace, name string) (*corev1.Pod, error) {
		if namespace != "shop" || name != "web" {
			return nil, errors.New("no such pod")
		}
		return &pod, nil
	}}.ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), http.MethodPost, confine.SessionsPath, strings.NewReader(body)))
	return reply
}

func TestDoorkeeperAdmitsOnlyToHarmlessPods(t *testing.T) {
	for _, c := range []struct{ pod, spec, refusal string }{
		{"web", "containers: [{name: c}], volumes: [{name: v, nfs: {}}, {name: w, projected: {}}]", ""},
		{"web", "securityContext: {sysctls: [{name: net.core.somaxconn}]}", ""},
		{"web", "hostPID: true", "hostPID"},
		{"web", "ephemeralContainers: [{name: e, securityContext: {privileged: true}}]", "privileged"},
		{"web", "volumes: [{name: v, hostPath: {path: /}}]", "hostPath"},
		{"web", "volumes: [{name: disk, iscsi: {}}]", "a volume of the machine's (disk)"},
		{"other", "", "no such pod"},
	} {
		var review reviewv1.AdmissionReview
		reply := knock(t, c.spec, `{"kind": "AdmissionReview", "request": {"uid": "7", "namespace": "shop", "name": "`+c.pod+`"}}`)
		if err := json.Unmarshal(reply.Body.Bytes(), &review); err != nil {
			t.Fatal(err)
		}
		answer := review.Response
		if review.Kind != "AdmissionReview" || answer.UID != "7" || answer.Allowed != (c.refusal == "") || !answer.Allowed && !strings.Contains(answer.Result.Message, c.refusal) {
			t.Errorf("%s: got %s, want a refusal of %q", c.spec, reply.Body, c.refusal)
		}
	}
}

func TestDoorkeeperRefusesWhatIsNoReview(t *testing.T) {
	for _, body := range []string{"", "{}", "<html>"} {
		if reply := knock(t, "", body); reply.Code != http.StatusBadRequest {
			t.Errorf("%q: got status %d", body, reply.Code)
		}
	}
}

// An aggregated API server lists the parameters of every policy, and never gets ready if it may not.
func TestNoPolicyHasParameters(t *testing.T) {
	for _, object := range confine.Objects(confine.Masters{}) {
		if policy, is := object.(*admissionv1.ValidatingAdmissionPolicy); is && policy.Spec.ParamKind != nil {
			t.Errorf("%s takes %s", policy.Name, policy.Spec.ParamKind.Kind)
		}
	}
}
