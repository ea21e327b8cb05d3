package agent

import (
	"maps"
	"testing"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/layout"
	"leadline/lib/base/reason"
	"leadline/lib/machine/diagnose"
)

func TestEachOutcomeThatFailsIsAMetric(t *testing.T) {
	type byCode = map[string]float64
	for outcome, field := range map[string]func(*agentapi.Report) *agentapi.Check{
		"pods":           func(r *agentapi.Report) *agentapi.Check { return &r.Outcomes.Pods },
		"cni":            func(r *agentapi.Report) *agentapi.Check { return &r.Outcomes.CNI },
		"cluster":        func(r *agentapi.Report) *agentapi.Check { return &r.Cluster.Work },
		"api-vip":        func(r *agentapi.Report) *agentapi.Check { return &r.Address.Check },
		"load-balancers": func(r *agentapi.Report) *agentapi.Check { return &r.Pool.Services },
		"dns-forwarders": func(r *agentapi.Report) *agentapi.Check { return &r.Forwarders },
	} {
		for name, c := range map[string]struct {
			check agentapi.Check
			want  byCode
		}{
			"is not tried": {},
			"passes":       {agentapi.Found(), byCode{"": 0}},
			"has no failure": {
				agentapi.Found(reason.Note("noted", "a note"), reason.Blocked("ignored", "a block"), reason.Waiting(diagnose.CodeProbing, "trying")), byCode{"": 0},
			},
			"fails": {agentapi.Found(reason.Blocked("broken", "a block"), reason.Waiting("slow", "a wait")), byCode{"broken": 1, "slow": 1}},
		} {
			a := New(layout.Paths{Root: t.TempDir(), Role: layout.Master})
			a.plan.Pods.Ignored = []reason.Code{"ignored"}
			a.Parts = []Part{Always(Work{Report: func(r *agentapi.Report) { *field(r) = c.check }})}
			families, err := a.gather()
			succeed(t, err)
			got := byCode{}
			for _, family := range families {
				for _, metric := range family.GetMetric() {
					// The labels are sorted by name.
					if labels := metric.GetLabel(); family.GetName() == "leadline_outcome_failing" && labels[1].GetValue() == outcome {
						got[labels[0].GetValue()] = metric.GetGauge().GetValue()
					}
				}
			}
			if !maps.Equal(got, c.want) {
				t.Errorf("when %s %s: got %v, want %v", outcome, name, got, c.want)
			}
		}
	}
}
