package agentapi_test

import (
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/reason"
	"leadline/lib/machine/probe"
)

func serve(t *testing.T, handler http.HandlerFunc) agentapi.Client {
	t.Helper()
	client := agentapi.Client{Socket: filepath.Join(t.TempDir(), "a.sock")}
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", client.Socket)
	if err != nil {
		t.Fatal(err)
	}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	server.Start()
	t.Cleanup(server.Close)
	return client
}

func TestReportArrivesWhole(t *testing.T) {
	addr := netip.MustParseAddr("10.77.0.11")
	want := agentapi.Report{
		Host:  []*reason.Reason{reason.Blocked("disk-full", "full").WithFix("free some")},
		Paths: map[string][]probe.Observation{agentapi.APIGroup: {{Outcome: probe.Prohibited, Reporter: addr, Route: probe.Route{Source: addr, MTU: 1500}}, {}}},
		Node:  agentapi.NodeReport{Overlay: agentapi.Found(nil), Pods: agentapi.Found(nil, reason.Waiting("pod-network", "no reply"))},
	}
	client := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != agentapi.ReportRoute || json.NewEncoder(w).Encode(want) != nil {
			http.Error(w, "no plan for "+r.URL.Path, http.StatusInternalServerError)
		}
	})
	got, err := client.Report(t.Context())
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v (%v), want %+v", got, err, want)
	}
	if node := got.Node; !node.Overlay.Known || len(node.Overlay.Causes) > 0 || node.Partners.Known || len(node.Pods.Causes) != 1 {
		t.Errorf("well, unknown and failed are mixed up: %+v", node)
	}
	if _, err := client.Survey(t.Context()); err == nil || err.Error() != "the agent failed: no plan for /survey" {
		t.Errorf("got %v", err)
	}
}

func TestAgentThatDoesNotRun(t *testing.T) {
	_, err := agentapi.Client{Socket: filepath.Join(t.TempDir(), "a.sock")}.Openings(t.Context())
	if err == nil || !strings.HasPrefix(err.Error(), "cannot reach the agent") {
		t.Errorf("got %v", err)
	}
}
