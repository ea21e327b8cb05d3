package preflight

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"k8s.io/client-go/rest"

	"leadline/lib/charm/upgrade"
	"leadline/lib/kube"
)

func TestFindings(t *testing.T) {
	replies := map[string]string{
		"/api/v1/nodes": `{"items": [
			{"metadata": {"name": "up"}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}},
			{"metadata": {"name": "off"}, "status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}]}`,
		"/apis/policy/v1/poddisruptionbudgets": `{"items": [
			{"metadata": {"namespace": "a", "name": "tight"}, "status": {"currentHealthy": 1}},
			{"metadata": {"namespace": "a", "name": "roomy"}, "status": {"currentHealthy": 2, "disruptionsAllowed": 1}},
			{"metadata": {"namespace": "a", "name": "unused"}}]}`,
		"/api/v1/pods": `{"metadata": {"continue": "/more"}, "items": [
			{"metadata": {"namespace": "a", "name": "owned", "ownerReferences": [{"controller": true}]}, "spec": {"nodeName": "up"}},
			{"metadata": {"namespace": "a", "name": "elsewhere"}, "spec": {"nodeName": "master"}}]}`,
		"/api/v1/pods/more": `{"items": [
			{"metadata": {"namespace": "a", "name": "bare"}, "spec": {"nodeName": "up"}}]}`,
		"/metrics": `# HELP apiserver_requested_deprecated_apis [STABLE] Gauge of deprecated APIs
apiserver_requested_deprecated_apis{group="",removed_release="",resource="endpoints",subresource="",version="v1"} 1
apiserver_requested_deprecated_apis{group="flowcontrol.apiserver.k8s.io",removed_release="1.32",resource="flowschemas",subresource="",version="v1beta3"} 1
apiserver_requested_deprecated_apis{group="networking.k8s.io",removed_release="1.37",resource="servicecidrs",subresource="",version="v1beta1"} 1
`,
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.URL.Path == "/api/v1/pods" && !r.URL.Query().Has("limit") {
			t.Error("all pods are asked for at once")
		}
		fmt.Fprint(w, replies[r.URL.Path+r.URL.Query().Get("continue")])
	}))
	defer server.Close()
	client, err := kube.New(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	want := func(line string) func([]string, error) {
		return func(found []string, err error) {
			t.Helper()
			if err != nil || !slices.Equal(found, []string{line}) {
				t.Errorf("got %q, %v, want %q", found, err, line)
			}
		}
	}
	want("node off is not ready")(Nodes(t.Context(), client))
	want("disruption budget a/tight lets no pod be evicted")(Budgets(t.Context(), client))
	pods, err := Evicted(t.Context(), client)
	if err != nil {
		t.Fatal(err)
	}
	found, err := Drain(t.Context(), client, pods, upgrade.Limits{DeleteEmptyDirData: true})
	want("no controller would bring back a/bare")(found.Doubts, err)
	want("a client uses flowschemas of flowcontrol.apiserver.k8s.io/v1beta3, which 1.32 removes")(RemovedAPIs(t.Context(), client, "1.32.0"))
}
