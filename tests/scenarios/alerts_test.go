//go:build scenario

package scenarios

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/layout"
	"leadline/lib/charm/cos"
	"leadline/lib/juju"
)

// alertCase is an hour in the life of a unit, with a sample each minute, as the collector takes them.
type alertCase struct {
	name string
	role layout.Role
	// series have promtool's notation, and replace the same ones of wellSeries. An empty one is not there.
	series map[string]string
	// alert is the one that fires at the end of the hour, if any does.
	alert, summary string
	// labels are what the alert takes from its series, beside the target's.
	labels labelSet
	// ofAll is a case that befalls every unit of the application.
	ofAll bool
}

// wellSeries returns what a unit gives when nothing is wrong. Time begins at 0.
func wellSeries(role layout.Role) map[string]string {
	series := map[string]string{
		`up{}`: "1x60",
		`leadline_probe_success{peer="etcd/2", port="2379/tcp"}`: "1x60",
		`leadline_repairs_total{kind="file"}`:                    "50x60",
		certificateStart:                                         "0x60",
		certificateEnd:                                           daysAway(365),
	}
	switch role {
	case layout.Etcd:
		maps.Copy(series, map[string]string{
			`etcd_server_has_leader{}`: "1x60", `etcd_mvcc_db_total_size_in_bytes{}`: "79x60", `etcd_server_quota_backend_bytes{}`: "100x60",
			snapshotTime: "-7200x60", snapshotInterval: "21600x60", `leadline_snapshot_store_failing{}`: "0x60",
		})
	case layout.Master:
		maps.Copy(series, map[string]string{`apiserver_request_total{code="200", verb="GET"}`: "0+6000x60", `leadline_outcome_failing{outcome="cluster"}`: "0x60"})
		fallthrough
	default:
		maps.Copy(series, map[string]string{`leadline_check_success{check="overlay"}`: "1x60", `leadline_outcome_failing{outcome="pods"}`: "0x60"})
	}
	return series
}

const (
	certificateStart = `leadline_certificate_start_time_seconds{name="own"}`
	certificateEnd   = `leadline_certificate_end_time_seconds{name="own"}`
	snapshotTime     = `leadline_snapshot_time_seconds{}`
	snapshotInterval = `leadline_snapshot_interval_seconds{}`
)

func daysAway(days int) string { return fmt.Sprint(days*86400, "x60") }

func alertCases() []alertCase {
	type series = map[string]string
	return []alertCase{
		{name: "all is well", role: layout.Master},
		{
			name: "blocked", role: layout.Worker, series: series{`leadline_blocked{code="disk-full"}`: "_x50 1x10"},
			alert: "LeadlineUnitBlocked", labels: labelSet{"code": "disk-full"}, summary: "worker/1 is blocked with disk-full",
		},
		{name: "blocked for a moment", role: layout.Worker, series: series{`leadline_blocked{code="disk-full"}`: "_x57 1x3"}},
		{
			name: "pods fail, for causes that change", role: layout.Worker, series: series{
				`leadline_outcome_failing{outcome="pods"}`:                      "0x49 stale",
				`leadline_outcome_failing{outcome="pods", code="pods-failing"}`: "_x50 1x7 stale",
				`leadline_outcome_failing{outcome="pods", code="pod-egress"}`:   "_x58 1x2",
				`leadline_outcome_failing{outcome="pods", code="logs-failing"}`: "_x59 1x1",
			},
			alert: "LeadlineOutcomeFails", labels: labelSet{"outcome": "pods"}, summary: "The outcome pods fails on worker/1: logs-failing pod-egress",
		},
		{
			name: "the cluster fails", role: layout.Master,
			series: series{`leadline_outcome_failing{outcome="cluster"}`: "", `leadline_outcome_failing{outcome="cluster", code="webhook-down"}`: "1x60"},
			alert:  "LeadlineOutcomeFails", labels: labelSet{"outcome": "cluster"}, summary: "The outcome cluster fails on master/1: webhook-down",
		},
		{
			name: "a probe fails", role: layout.Etcd, series: series{`leadline_probe_success{peer="etcd/2", port="2379/tcp"}`: "1x50 0x9"},
			alert: "LeadlineProbeFails", labels: labelSet{"peer": "etcd/2", "port": "2379/tcp"}, summary: "A network probe of etcd/1 fails",
		},
		{
			name: "the overlay fails", role: layout.Worker, series: series{`leadline_check_success{check="overlay"}`: "1x50 0x9"},
			alert: "LeadlineProbeFails", labels: labelSet{"check": "overlay"}, summary: "A network probe of worker/1 fails",
		},
		{
			name: "the agent is down", role: layout.Worker, series: series{`up{}`: "1x50 0x9"},
			alert: "LeadlineProgramSilent", summary: "worker_0_agent on worker/1 gives no metrics",
		},
		{
			name: "no unit is heard from", role: layout.Etcd, series: series{`up{}`: "1x40"}, ofAll: true,
			alert: "LeadlineMetricsMissing", summary: "No unit of etcd is heard from",
		},
		{name: "a unit is removed", role: layout.Etcd, series: series{`up{}`: "1x40"}},
		{
			name: "repairs recur", role: layout.Master, series: series{`leadline_repairs_total{kind="file"}`: "0+1x60"},
			alert: "LeadlineKeepsRepairing", labels: labelSet{"kind": "file"}, summary: "master/1 has made over 10 repairs of kind file in an hour",
		},
		{
			name: "a year's certificate has 29 days left", role: layout.Worker, series: series{certificateStart: daysAway(-336), certificateEnd: daysAway(29)},
			alert: "LeadlineCertificateEndsSoon", labels: labelSet{"name": "own"}, summary: "The certificate own of worker/1 ends in 28d 23h 0m 0s",
		},
		{name: "a year's certificate has 31 days left", role: layout.Worker, series: series{certificateStart: daysAway(-334), certificateEnd: daysAway(31)}},
		{name: "a week's certificate has 2 days left", role: layout.Worker, series: series{certificateStart: daysAway(-5), certificateEnd: daysAway(2)}},
		{
			name: "a member has no leader", role: layout.Etcd, series: series{`etcd_server_has_leader{}`: "1x57 0x2"},
			alert: "EtcdHasNoLeader", summary: "The etcd member of etcd/1 has no leader",
		},
		{
			name: "the database fills", role: layout.Etcd, series: series{`etcd_mvcc_db_total_size_in_bytes{}`: "81x60"},
			alert: "EtcdNearItsQuota", summary: "The database of etcd/1 has passed 80% of its quota",
		},
		{
			name: "a snapshot is 35 minutes late", role: layout.Etcd, series: series{snapshotTime: "-20100x60"},
			alert: "EtcdSnapshotStale", summary: "The scheduled snapshot of etcd/1 is overdue",
		},
		{name: "a snapshot is 25 minutes late", role: layout.Etcd, series: series{snapshotTime: "-19500x60"}},
		{name: "snapshots come more often than samples", role: layout.Etcd, series: series{snapshotTime: "-69+60x60", snapshotInterval: "10x60"}},
		{name: "a new member has no snapshot yet", role: layout.Etcd, series: series{snapshotTime: "_x55 0x5", snapshotInterval: "_x55 600x5"}},
		{name: "snapshots are off", role: layout.Etcd, series: series{snapshotTime: "", snapshotInterval: ""}},
		{
			name: "the store is down", role: layout.Etcd, series: series{`leadline_snapshot_store_failing{}`: "0x24 1x35"},
			alert: "EtcdSnapshotStoreFails", summary: "etcd/1 cannot keep its snapshots in the S3 store",
		},
		{
			name: "requests fail", role: layout.Master,
			series: series{`apiserver_request_total{code="500", verb="GET"}`: "0+40x60", `apiserver_request_total{code="503", verb="PUT"}`: "0+40x60"},
			alert:  "KubernetesAPIFails", summary: "The API server of master/1 fails more than one request a second",
		},
	}
}

// These are promtool's file of tests.
type (
	ruleTest struct {
		Name   string        `json:"name"`
		Series []inputSeries `json:"input_series"`
		Checks []alertCheck  `json:"alert_rule_test"`
		Step   string        `json:"interval"`
	}
	inputSeries struct {
		Series string `json:"series"`
		Values string `json:"values"`
	}
	alertCheck struct {
		At     string        `json:"eval_time"`
		Name   string        `json:"alertname"`
		Firing []firingAlert `json:"exp_alerts"`
	}
	firingAlert struct {
		Labels      labelSet         `json:"exp_labels"`
		Annotations alertAnnotations `json:"exp_annotations"`
	}
)

// describedUnit returns what the charm sends for a unit, as its collector takes it.
func describedUnit(t *testing.T, role layout.Role, env juju.Env) collected {
	t.Helper()
	text, err := cos.Describe(env, role, agentapi.Metrics{Address: "127.0.0.1:10261"})
	if err != nil {
		t.Fatal(err)
	}
	unit, err := collect(env, text)
	if err != nil {
		t.Fatal(err)
	}
	return unit
}

// targetLabels returns those that each series of the unit's first job gets.
func (u collected) targetLabels() labelSet {
	static := u.Jobs[0].Statics[0]
	return labelSet{"job": u.Jobs[0].Name, "instance": static.Targets[0]}.with(static.Labels)
}

func (u collected) input(series map[string]string) (input []inputSeries) {
	var target strings.Builder
	for name, value := range u.targetLabels() {
		fmt.Fprintf(&target, "%s=%q, ", name, value)
	}
	for name, values := range series {
		if values != "" {
			input = append(input, inputSeries{strings.Replace(name, "{", "{"+target.String(), 1), values})
		}
	}
	return input
}

// TestAlertsFireForTheRightUnit gives Prometheus' own engine the rules of three applications, as the first unit of each sends them.
// Each case befalls a second unit, and also units of other models and applications, whose alerts these are not.
func TestAlertsFireForTheRightUnit(t *testing.T) {
	const model, uuid, otherUUID = "my-cluster", "0a1b2c3d-0000-4000-8000-000000000000", "ffffffff-0000-4000-8000-000000000000"
	unit := func(role layout.Role, uuid, application string, number int) collected {
		return describedUnit(t, role, juju.Env{Model: model, ModelUUID: uuid, Unit: juju.UnitName(fmt.Sprint(application, "/", number))})
	}
	roles := []layout.Role{layout.Master, layout.Worker, layout.Etcd}
	var rules alertRules
	for _, role := range roles {
		rules.Groups = append(rules.Groups, unit(role, uuid, string(role), 0).Rules.Groups...)
	}
	for _, rule := range rules.Groups[0].Rules {
		if !slices.ContainsFunc(alertCases(), func(c alertCase) bool { return c.alert == rule.Alert }) {
			t.Errorf("no case fires %s", rule.Alert)
		}
	}

	var tests []ruleTest
	for _, c := range alertCases() {
		test := ruleTest{Name: c.name, Step: "1m"}
		ill := wellSeries(c.role)
		maps.Copy(ill, c.series)
		for _, role := range roles {
			for number := range 2 {
				series := wellSeries(role)
				if role == c.role && (number == 1 || c.ofAll) {
					series = ill
				}
				test.Series = append(test.Series, unit(role, uuid, string(role), number).input(series)...)
			}
		}
		for number, series := range []map[string]string{wellSeries(c.role), ill} {
			test.Series = slices.Concat(test.Series, unit(c.role, otherUUID, string(c.role), number).input(series), unit(c.role, uuid, "other", number).input(series))
		}

		labels := labelSet{"juju_model": model, "juju_model_uuid": uuid, "juju_application": string(c.role), "juju_charm": c.role.Charm()}.with(c.labels)
		if !c.ofAll {
			labels = unit(c.role, uuid, string(c.role), 1).targetLabels().with(labels)
		}
		for _, rule := range rules.Groups[0].Rules {
			check := alertCheck{At: "1h", Name: rule.Alert}
			if rule.Alert == c.alert {
				check.Firing = []firingAlert{{labels.with(labelSet{"severity": rule.Labels["severity"]}), alertAnnotations{c.summary, rule.Annotations.Description}}}
			}
			test.Checks = append(test.Checks, check)
		}
		if c.alert != "" && !slices.ContainsFunc(test.Checks, func(check alertCheck) bool { return check.Name == c.alert }) {
			t.Errorf("there is no alert %s", c.alert)
		}
		tests = append(tests, test)
	}

	folder := t.TempDir()
	rulesText, rulesErr := json.Marshal(rules)
	testsText, testsErr := json.Marshal(tests)
	if err := cmp.Or(rulesErr, testsErr,
		os.WriteFile(filepath.Join(folder, "rules.json"), rulesText, 0o600),
		os.WriteFile(filepath.Join(folder, "tests.json"), fmt.Appendf(nil, `{"rule_files": ["rules.json"], "tests": %s}`, testsText), 0o600),
	); err != nil {
		t.Fatal(err)
	}
	promtool := exec.CommandContext(t.Context(), "../../build/tools/bin/promtool", "test", "rules", filepath.Join(folder, "tests.json"))
	if said, err := promtool.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, said)
	}
}
