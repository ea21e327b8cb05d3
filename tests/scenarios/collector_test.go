//go:build scenario

package scenarios

import (
	"encoding/json"
	"maps"

	"leadline/lib/juju"
)

type labelSet map[string]string

// with returns the labels of both, and the other's value where both have one.
func (s labelSet) with(other labelSet) labelSet {
	both := labelSet{}
	maps.Copy(both, s)
	maps.Copy(both, other)
	return both
}

// collected is what a collector makes of a unit's relation data.
type collected struct {
	Rules      alertRules  `json:"metrics_alert_rules"`
	Jobs       []scrapeJob `json:"metrics_scrape_jobs"`
	Dashboards []string    `json:"dashboards"`
}

type scrapeJob struct {
	Name    string `json:"job_name"`
	Path    string `json:"metrics_path"`
	Statics []struct {
		Targets []string `json:"targets"`
		Labels  labelSet `json:"labels"`
	} `json:"static_configs"`
}

type alertRules struct {
	Groups []alertGroup `json:"groups"`
}

type alertGroup struct {
	Name  string `json:"name"`
	Rules []struct {
		Alert       string           `json:"alert"`
		Expr        string           `json:"expr"`
		For         string           `json:"for,omitempty"`
		Labels      labelSet         `json:"labels"`
		Annotations alertAnnotations `json:"annotations"`
	} `json:"rules"`
}

type alertAnnotations struct {
	Summary     string `json:"summary"`
	Description string `json:"description,omitempty"`
}

// collect labels the data as Canonical's opentelemetry-collector charm does: each target as the principal unit's
// (COSAgentRequirer.metrics_jobs), and each rule as the collector's own, where it does not say otherwise (cosl's Rules).
// That charm then makes matchers of a rule's labels, in each selector that has none. Here the rules must bring their own.
func collect(principal juju.Env, config []byte) (unit collected, err error) {
	err = json.Unmarshal(config, &unit)
	model := labelSet{"juju_model": principal.Model, "juju_model_uuid": principal.ModelUUID}
	for _, job := range unit.Jobs {
		for i, static := range job.Statics {
			job.Statics[i].Labels = static.Labels.with(model).with(labelSet{"juju_application": principal.Unit.Application(), "juju_unit": string(principal.Unit)})
		}
	}
	for _, group := range unit.Rules.Groups {
		for i, rule := range group.Rules {
			group.Rules[i].Labels = model.with(labelSet{"juju_application": "collector", "juju_charm": "opentelemetry-collector"}).with(rule.Labels)
		}
	}
	return unit, err
}
