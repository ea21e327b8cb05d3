package cos

import (
	"bytes"
	"encoding/json"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/ulikunitz/xz"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/layout"
	"leadline/lib/juju"
)

const uuid = "0a1b2c3d-0000-4000-8000-000000000000"

func described(t *testing.T, unit juju.UnitName, role layout.Role) (c config, text string) {
	t.Helper()
	metrics := agentapi.Metrics{Address: "127.0.0.1:10261", Sources: []agentapi.MetricsSource{{Name: "kubelet"}}}
	data, err := Describe(juju.Env{Unit: unit, Model: "my-model", ModelUUID: uuid}, role, metrics)
	if err != nil || json.Unmarshal(data, &c) != nil {
		t.Fatalf("got %s (%v)", data, err)
	}
	return c, string(data)
}

func TestConfigHasNoNullAndKeepsItsJobs(t *testing.T) {
	if _, text := described(t, "gpu/0", layout.Worker); strings.Contains(text, "null") || !strings.Contains(text, `"job_name":"gpu_1_kubelet","metrics_path":"/metrics/kubelet"`) {
		t.Errorf("got %s", text)
	}
}

func TestUnitsShareTheirRulesAndNotTheirInstance(t *testing.T) {
	first, _ := described(t, "big-gpu/0", layout.Worker)
	second, _ := described(t, "big-gpu/1", layout.Worker)
	if !reflect.DeepEqual(first.MetricsRules, second.MetricsRules) {
		t.Errorf("the rules differ:\n%v\n%v", first.MetricsRules, second.MetricsRules)
	}
	for _, job := range second.Jobs {
		if got := job.Statics[0].Labels.Instance; got != "my-model_"+uuid+"_big-gpu/1" {
			t.Errorf("the instance of %s is %s", job.Name, got)
		}
	}
}

func TestEveryRuleIsTheApplicationsOwn(t *testing.T) {
	c, _ := described(t, "big-gpu/0", layout.Worker)
	group := c.MetricsRules.Groups[0]
	if group.Name != "my_model_0a1b2c3d_big_gpu_leadline_rules" {
		t.Errorf("the group is %s", group.Name)
	}
	for _, rule := range group.Rules {
		if rule.Labels.topology != (topology{"my-model", uuid, "big-gpu", "leadline-worker"}) ||
			!strings.Contains(rule.Expr, `juju_model="my-model", juju_model_uuid="`+uuid+`", juju_application="big-gpu"}`) {
			t.Errorf("got %+v", rule)
		}
	}
}

func TestDashboardIsReadableAndKeepsItsUID(t *testing.T) {
	c, text := described(t, "kubernetes-master/0", layout.Master)
	if len(c.Dashboards) != 1 {
		t.Fatalf("got %s", text)
	}
	reader, err := xz.NewReader(bytes.NewReader(c.Dashboards[0]))
	if err != nil {
		t.Fatal(err)
	}
	var board struct{ Title, UID string }
	if err := json.NewDecoder(reader).Decode(&board); err != nil || board.Title != "Leadline" || !regexp.MustCompile(`^[0-9a-f]{40}$`).MatchString(board.UID) {
		t.Errorf("got %+v (%v)", board, err)
	}
}
