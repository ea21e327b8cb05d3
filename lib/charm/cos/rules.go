package cos

import (
	_ "embed"
	"fmt"
	"strings"

	"sigs.k8s.io/yaml"
)

//go:embed alerts.yaml
var alerts []byte

// topology is whose a rule is. It names no unit, since the collector keeps the rules of any one unit for the whole application.
type topology struct {
	Model       string `json:"juju_model"`
	ModelUUID   string `json:"juju_model_uuid"`
	Application string `json:"juju_application"`
	Charm       string `json:"juju_charm"`
}

type ruleFile struct {
	Groups []ruleGroup `json:"groups"`
}

type ruleGroup struct {
	Name  string `json:"name"`
	Rules []rule `json:"rules"`
}

type rule struct {
	Alert  string `json:"alert"`
	Expr   string `json:"expr"`
	For    string `json:"for,omitempty"`
	Labels struct {
		Severity string `json:"severity"`
		topology
	} `json:"labels"`
	Annotations struct {
		Summary     string `json:"summary"`
		Description string `json:"description,omitempty"`
	} `json:"annotations"`
}

// rules returns the alerts of one application. The collector would give a rule without these
// labels its own, and then match on them, which no series of the application's would pass.
func (t topology) rules() (ruleFile, error) {
	// The collector leaves a name of this form as it is, and Prometheus wants it unique.
	group := ruleGroup{Name: strings.ReplaceAll(fmt.Sprintf("%s_%.8s_%s_leadline_rules", t.Model, t.ModelUUID, t.Application), "-", "_")}
	if err := yaml.UnmarshalStrict(alerts, &group.Rules); err != nil {
		return ruleFile{}, err
	}
	matchers := fmt.Sprintf("juju_model=%q, juju_model_uuid=%q, juju_application=%q", t.Model, t.ModelUUID, t.Application)
	for i := range group.Rules {
		rule := &group.Rules[i]
		rule.Expr, rule.Labels.topology = strings.ReplaceAll(rule.Expr, "%%juju_topology%%", matchers), t
	}
	return ruleFile{[]ruleGroup{group}}, nil
}
