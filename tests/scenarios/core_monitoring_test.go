//go:build scenario

package scenarios

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"leadline/tests/lab"
)

// cosConfig is what a collector reads from a unit.
type cosConfig struct {
	Rules      json.RawMessage   `json:"metrics_alert_rules"`
	Jobs       []json.RawMessage `json:"metrics_scrape_jobs"`
	Dashboards []string          `json:"dashboards"`
}

// expiryTest takes the rules' file. Of three certificates only that of a year with 29 days left is to alert, and not that of a week with 2.
const expiryTest = `rule_files: [%s]
tests:
- interval: 1m
  input_series:
  - {series: 'leadline_certificate_end_time_seconds{name="late"}', values: 2505600+0x10}
  - {series: 'leadline_certificate_start_time_seconds{name="late"}', values: -29030400+0x10}
  - {series: 'leadline_certificate_end_time_seconds{name="early"}', values: 2678400+0x10}
  - {series: 'leadline_certificate_start_time_seconds{name="early"}', values: -28857600+0x10}
  - {series: 'leadline_certificate_end_time_seconds{name="short"}', values: 172800+0x10}
  - {series: 'leadline_certificate_start_time_seconds{name="short"}', values: -432000+0x10}
  promql_expr_test:
  - {expr: 'sum by (name) (ALERTS{alertstate="firing"})', eval_time: 10m, exp_samples: [{labels: '{name="late"}', value: 1}]}
`

func (c *cluster) cosConfigOf(unit string) (config cosConfig) {
	c.t.Helper()
	c.eventually("the config of "+unit, unhurried, func() error {
		text, err := c.tryExec("", "juju", "exec", "--unit", unit, "--", `relation-get -r "$(relation-ids cos-agent)" config `+unit)
		return errors.Join(err, json.Unmarshal([]byte(text), &config))
	})
	return config
}

func TestCoreIsScrapedByPrometheus(t *testing.T) {
	c := labCore(t)
	const collector = "{name: collector, summary: s, description: d, subordinate: true, requires: {cos-agent: {interface: cos_agent, scope: container}}}"
	c.juju("deploy", c.shellCharm(collector, "status-set active"), "--base", "ubuntu@22.04")
	for _, application := range []string{"kubernetes-master", "kubernetes-worker", "etcd"} {
		c.juju("integrate", "collector", application)
	}
	for machine, units := range map[lab.ID][]string{0: {master, "etcd/0"}, 1: {worker0}} {
		var jobs []json.RawMessage
		for _, unit := range units {
			config := c.cosConfigOf(unit)
			jobs = append(jobs, config.Jobs...)
			c.wantIn(c.exec("promtool", "test", "rules", c.tempFile("test.yaml", fmt.Sprintf(expiryTest, c.tempFile("rules.json", string(config.Rules))))), "SUCCESS")
			if (len(config.Dashboards) == 1) != (unit == master) {
				t.Errorf("%s sends %d dashboards", unit, len(config.Dashboards))
			}
		}
		list, err := json.Marshal(jobs)
		c.must(err)
		file := c.tempFile("prometheus.json", fmt.Sprintf(`{"global": {"scrape_interval": "3s"}, "scrape_configs": %s}`, list))
		// Prometheus runs where the collector would: on the machine's own network.
		there := []string{"--net=/run/netns/leadline-" + machine.String(), "--"}
		stop := c.serve("nsenter", append(there, "prometheus", "--config.file="+file, "--storage.tsdb.path="+t.TempDir(), "--web.listen-address=127.0.0.1:9090")...)
		wanted := map[string]string{"sum(up)": fmt.Sprint("=> ", len(jobs), " "), "min(leadline_check_success)": "=> 1 ", "count(kubelet_running_pods)": "=> 1 "}
		// No certificate lasts much under a year from now.
		wanted["min(leadline_certificate_end_time_seconds - time()) > bool 360 * 86400"] = "=> 1 "
		if machine == 0 {
			wanted["etcd_server_has_leader * on() min(leadline_probe_success)"] = "=> 1 "
			wanted["sum(apiserver_request_total) > bool 0"] = "=> 1 "
		}
		for query, answer := range wanted {
			c.eventually(query, unhurried, func() error {
				got, err := c.tryExec("", "nsenter", append(there, "promtool", "query", "instant", "http://127.0.0.1:9090", query)...)
				return contains(got, err, answer)
			})
		}
		stop()
	}

	c.juju("remove-application", "--no-prompt", "collector")
	c.eventually("the metrics' ports closed", unhurried, func() error {
		if _, there := c.status().Application("collector"); there {
			return errors.New("the collector is still there")
		}
		if open := c.on(0, "ss -Hltn"); strings.Contains(open, ":1026") {
			return errors.New(open)
		}
		return nil
	})
}
