// Package cos provides the cos_agent interface of Canonical's observability stack.
package cos

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/ulikunitz/xz"
	"sigs.k8s.io/yaml"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/layout"
	"leadline/lib/charm/unit"
)

const (
	endpoint = "cos-agent"
	// A machine may have an etcd unit beside its node.
	nodePort = 10261
	etcdPort = 10262
)

var (
	//go:embed alerts.yaml
	alerts string
	//go:embed dashboard.json
	dashboard string
)

// config is the interface's one key. It takes no null for an empty list or object.
type config struct {
	MetricsRules json.RawMessage `json:"metrics_alert_rules"`
	LogRules     struct{}        `json:"log_alert_rules"`
	// Dashboards are compressed with xz, and become base64.
	Dashboards [][]byte `json:"dashboards"`
	Jobs       []job    `json:"metrics_scrape_jobs"`
	LogSlots   []string `json:"log_slots"`
}

type job struct {
	Name    string    `json:"job_name"`
	Path    string    `json:"metrics_path"`
	Statics []targets `json:"static_configs"`
}

type targets struct {
	Targets []string `json:"targets"`
}

// Offer has the agent serve its own metrics and those of sources for as long as a collector is related.
func Offer(ctx context.Context, u *unit.Unit, sources ...agentapi.MetricsSource) error {
	relations, err := u.Relations(ctx, endpoint)
	if err != nil {
		return err
	}
	if len(relations) == 0 {
		_, err := u.UpdatePlan(ctx, func(plan *agentapi.Plan) { plan.Metrics = agentapi.Metrics{} })
		return err
	}
	port := nodePort
	if u.Paths.Role == layout.Etcd {
		port = etcdPort
	}
	metrics := agentapi.Metrics{Address: fmt.Sprint("127.0.0.1:", port), Sources: sources}
	text, err := describe(u.Unit.Application(), metrics, u.Paths.Role == layout.Master)
	if err != nil {
		return err
	}
	_, err = u.UpdatePlan(ctx, func(plan *agentapi.Plan) { plan.Metrics = metrics })
	for _, relation := range relations {
		err = errors.Join(err, relation.Mine().Set(ctx, map[string]string{"config": string(text)}))
	}
	return err
}

func describe(application string, metrics agentapi.Metrics, withDashboard bool) ([]byte, error) {
	// The collector gathers the groups of all applications, and wants their names unique.
	rules, err := yaml.YAMLToJSON([]byte(strings.Replace(alerts, "name: leadline", "name: leadline_"+application, 1)))
	if err != nil {
		return nil, err
	}
	at := []targets{{Targets: []string{metrics.Address}}}
	c := config{MetricsRules: rules, Dashboards: [][]byte{}, LogSlots: []string{}, Jobs: []job{{application + "_0_agent", agentapi.MetricsPath, at}}}
	for i, source := range metrics.Sources {
		c.Jobs = append(c.Jobs, job{fmt.Sprintf("%s_%d_%s", application, i+1, source.Name), source.Path(), at})
	}
	if withDashboard {
		var packed bytes.Buffer
		writer, err := xz.WriterConfig{DictCap: 1 << 16}.NewWriter(&packed)
		if err != nil {
			return nil, err
		}
		_, err = writer.Write([]byte(dashboard))
		if err := errors.Join(err, writer.Close()); err != nil {
			return nil, err
		}
		c.Dashboards = append(c.Dashboards, packed.Bytes())
	}
	return json.Marshal(c)
}
