// Package cos provides the cos_agent interface of Canonical's observability stack.
package cos

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/ulikunitz/xz"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/layout"
	"leadline/lib/charm/unit"
	"leadline/lib/juju"
)

const (
	endpoint = "cos-agent"
	// A machine may have an etcd unit beside its node.
	nodePort = 10261
	etcdPort = 10262
)

// The dashboard's uid is 40 hex digits. The collector would replace any other with one for each relation.
//
//go:embed dashboard.json
var dashboard []byte

// config is the interface's one key. It takes no null for an empty list or object.
type config struct {
	MetricsRules ruleFile `json:"metrics_alert_rules"`
	LogRules     struct{} `json:"log_alert_rules"`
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
	Targets []string     `json:"targets"`
	Labels  targetLabels `json:"labels"`
}

// targetLabels go on each series, beside the unit's model, application and name, which the collector adds.
type targetLabels struct {
	// Instance would be the same loopback address on every unit, and the collector tells its sources apart by that and the job alone.
	Instance string `json:"instance"`
	Charm    string `json:"juju_charm"`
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
	text, err := Describe(u.Env, u.Paths.Role, metrics)
	if err != nil {
		return err
	}
	_, err = u.UpdatePlan(ctx, func(plan *agentapi.Plan) { plan.Metrics = metrics })
	for _, relation := range relations {
		err = errors.Join(err, relation.Mine().Set(ctx, map[string]string{"config": string(text)}))
	}
	return err
}

// Describe returns what a unit tells its collector.
func Describe(env juju.Env, role layout.Role, metrics agentapi.Metrics) ([]byte, error) {
	application := env.Unit.Application()
	rules, err := topology{Model: env.Model, ModelUUID: env.ModelUUID, Application: application, Charm: role.Charm()}.rules()
	if err != nil {
		return nil, err
	}
	labels := targetLabels{Instance: fmt.Sprintf("%s_%s_%s", env.Model, env.ModelUUID, env.Unit), Charm: role.Charm()}
	at := []targets{{Targets: []string{metrics.Address}, Labels: labels}}
	c := config{MetricsRules: rules, Dashboards: [][]byte{}, LogSlots: []string{}, Jobs: []job{{application + "_0_agent", agentapi.MetricsPath, at}}}
	for i, source := range metrics.Sources {
		c.Jobs = append(c.Jobs, job{fmt.Sprintf("%s_%d_%s", application, i+1, source.Name), source.Path(), at})
	}
	if role == layout.Master {
		var packed bytes.Buffer
		writer, err := xz.WriterConfig{DictCap: 1 << 16}.NewWriter(&packed)
		if err != nil {
			return nil, err
		}
		_, err = writer.Write(dashboard)
		if err := errors.Join(err, writer.Close()); err != nil {
			return nil, err
		}
		c.Dashboards = append(c.Dashboards, packed.Bytes())
	}
	return json.Marshal(c)
}
