//go:build scenario

package scenarios

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"leadline/lib/juju"
	"leadline/tests/lab"
)

const prometheusAddress = lab.SwitchAddress + ":9090"

func (c *cluster) collectFrom(unit string) (data collected) {
	c.t.Helper()
	c.eventually("the config of "+unit, unhurried, func() error {
		text, err := c.tryExec("", "juju", "exec", "--unit", unit, "--",
			`printf '%s %s ' "$JUJU_MODEL_NAME" "$JUJU_MODEL_UUID"; relation-get -r "$(relation-ids cos-agent)" config `+unit)
		words := strings.SplitN(text, " ", 3)
		if err != nil || len(words) < 3 {
			return errors.Join(err, fmt.Errorf("got %q", text))
		}
		data, err = collect(juju.Env{Model: words[0], ModelUUID: words[1], Unit: juju.UnitName(unit)}, []byte(words[2]))
		return err
	})
	return data
}

// startCollector has a Prometheus do the collector's work: it scrapes on the machine's own network, and writes to the one with the rules.
func (c *cluster) startCollector(machine lab.ID, jobs []scrapeJob) (stop func()) {
	list, err := json.Marshal(jobs)
	c.must(err)
	file := c.tempFile("collector.json", fmt.Sprintf(`{"global": {"scrape_interval": "3s"}, "scrape_configs": %s,
		"remote_write": [{"url": "http://%s/api/v1/write", "queue_config": {"batch_send_deadline": "1s"}}]}`, list, prometheusAddress))
	return c.serve("nsenter", "--net=/run/netns/leadline-"+machine.String(), "--",
		"prometheus", "--config.file="+file, "--storage.tsdb.path="+c.t.TempDir(), "--web.listen-address=127.0.0.1:9090")
}

// startPrometheus leaves out the minutes that each rule waits, which TestAlertsFireForTheRightUnit covers.
func (c *cluster) startPrometheus(rules alertRules) {
	for _, group := range rules.Groups {
		for i := range group.Rules {
			group.Rules[i].For = ""
		}
	}
	text, err := json.Marshal(rules)
	c.must(err)
	file := c.tempFile("prometheus.json", fmt.Sprintf(`{"global": {"evaluation_interval": "1s"}, "rule_files": [%q]}`, c.tempFile("rules.json", string(text))))
	c.serve("prometheus", "--config.file="+file, "--storage.tsdb.path="+c.t.TempDir(), "--web.listen-address="+prometheusAddress, "--web.enable-remote-write-receiver")
}

func (c *cluster) query(expr string) (string, error) {
	return c.tryExec("", "promtool", "query", "instant", "http://"+prometheusAddress, expr)
}

func (c *cluster) waitValue(expr string, value int) {
	c.t.Helper()
	c.eventually(expr, unhurried, func() error {
		got, err := c.query(expr)
		return contains(got, err, fmt.Sprint("=> ", value, " "))
	})
}

// waitAlerts waits until these fire and no other does. Each is a name, a unit, and an outcome or a code if it has one.
func (c *cluster) waitAlerts(want ...string) {
	c.t.Helper()
	c.eventually(fmt.Sprintf("the alerts %q", want), unhurried, func() error {
		text, err := c.query(`count by (alert) (label_join(ALERTS{alertstate="firing"}, "alert", " ", "alertname", "juju_unit", "outcome", "code"))`)
		var got []string
		for _, match := range regexp.MustCompile(`alert="(.*)"`).FindAllStringSubmatch(text, -1) {
			got = append(got, strings.Join(strings.Fields(match[1]), " "))
		}
		if slices.Sort(got); err == nil && !slices.Equal(got, want) {
			return fmt.Errorf("these fire: %q", got)
		}
		return err
	})
}

// metrics returns the names of those that the rules read.
func (r alertRules) metrics() []string {
	names := map[string]bool{}
	selector := regexp.MustCompile(`(\w+)\{`)
	for _, group := range r.Groups {
		for _, rule := range group.Rules {
			for _, match := range selector.FindAllStringSubmatch(rule.Expr, -1) {
				names[match[1]] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(names))
}

func TestCoreIsScrapedByPrometheus(t *testing.T) {
	_, stop := labCore(t).monitor()
	stop()
}

func TestLongAlertsFollowRealFaults(t *testing.T) {
	c := labCore(t)
	rules, stop := c.monitor()

	// The worker's pods lose their way out, and etcd its snapshots.
	c.fault("pod-egress", 1)
	c.on(0, "mv -T /var/lib/etcd/snapshots /var/lib/etcd/kept")
	c.waitAlerts("EtcdSnapshotStale etcd/0", "LeadlineOutcomeFails "+worker0+" pods", "LeadlineUnitBlocked "+worker0+" host-firewall")
	c.heal()
	c.on(0, "mv -T /var/lib/etcd/kept /var/lib/etcd/snapshots")

	// Nothing listens at this store's port.
	secret := c.lendSecret("silent-store", "access-key=leadline", "secret-key=fathom-fathom")
	c.juju("grant-secret", secret, "etcd")
	c.configure("etcd", "s3-url=http://127.0.0.1:8333/backups", "s3-credentials="+secret)
	c.waitAlerts("EtcdSnapshotStoreFails etcd/0")

	// Each metric that a rule reads has come from a real program.
	names := rules.metrics()
	c.waitValue(fmt.Sprintf(`count(count by (__name__) (last_over_time({__name__=~%q}[1h])))`, strings.Join(names, "|")), len(names))
	stop()
}

// monitor has Prometheus scrape every unit, and find the cluster well. After stop no unit serves metrics.
func (c *cluster) monitor() (rules alertRules, stop func()) {
	const collector = "{name: collector, summary: s, description: d, subordinate: true, requires: {cos-agent: {interface: cos_agent, scope: container}}}"
	c.juju("deploy", c.shellCharm(collector, "status-set active"), "--base", "ubuntu@22.04")
	for _, application := range []string{"kubernetes-master", "kubernetes-worker", "etcd"} {
		c.juju("integrate", "collector", application)
	}
	var targets int
	var collectors []func()
	for machine, units := range map[lab.ID][]string{0: {master, "etcd/0"}, 1: {worker0}} {
		var jobs []scrapeJob
		for _, unit := range units {
			data := c.collectFrom(unit)
			jobs, rules.Groups = append(jobs, data.Jobs...), append(rules.Groups, data.Rules.Groups...)
			if (len(data.Dashboards) == 1) != (unit == master) {
				c.t.Errorf("%s sends %d dashboards", unit, len(data.Dashboards))
			}
		}
		targets, collectors = targets+len(jobs), append(collectors, c.startCollector(machine, jobs))
	}
	c.startPrometheus(rules)
	c.waitValue("sum(up)", targets)
	c.waitValue("count(kubelet_running_pods)", 2)
	c.waitValue(`count(leadline_outcome_failing{outcome=~"pods|cluster"} == 0)`, 3)
	// No certificate lasts much under a year from now.
	c.waitValue("min(leadline_certificate_end_time_seconds - time()) > bool 360 * 86400", 1)
	c.waitAlerts()
	return rules, func() { c.removeCollectors(collectors) }
}

func (c *cluster) removeCollectors(collectors []func()) {
	for _, stop := range collectors {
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
