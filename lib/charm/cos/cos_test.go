package cos

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/ulikunitz/xz"

	"leadline/lib/agent/agentapi"
)

func TestConfigHasNoNullAndAReadableDashboard(t *testing.T) {
	metrics := agentapi.Metrics{Address: "127.0.0.1:10261", Sources: []agentapi.MetricsSource{{Name: "kubelet"}}}
	bare, err := describe("gpu", metrics, false)
	if err != nil || bytes.Contains(bare, []byte("null")) || !strings.Contains(string(bare), `"job_name":"gpu_1_kubelet","metrics_path":"/metrics/kubelet"`) {
		t.Errorf("got %s (%v)", bare, err)
	}

	text, err := describe("kubernetes-master", metrics, true)
	var c config
	if err != nil || json.Unmarshal(text, &c) != nil || len(c.Dashboards) != 1 {
		t.Fatalf("got %s (%v)", text, err)
	}
	reader, err := xz.NewReader(bytes.NewReader(c.Dashboards[0]))
	if err != nil {
		t.Fatal(err)
	}
	var board struct{ Title string }
	if err := json.NewDecoder(reader).Decode(&board); err != nil || board.Title != "Leadline" {
		t.Errorf("got %+v (%v)", board, err)
	}
}
