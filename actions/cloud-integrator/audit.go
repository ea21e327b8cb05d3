package cloudintegrator

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"leadline/lib/base/display"
	"leadline/lib/cloud"
	"leadline/lib/cloud/integrator"
	"leadline/lib/juju"
)

func audit(ctx context.Context, i integrator.Integrator) (juju.Results, error) {
	s, err := inspect(ctx, i)
	if err != nil {
		return nil, err
	}
	results := juju.Results{"flows": verdicts(s), "outcome": cmp.Or(s.Doubt(), "the cloud allows all traffic between members that the cluster needs")}
	if cause := cmp.Or(s.Gap(), s.Strays()); cause != nil {
		results["outcome"] = cause.Error()
	}
	for key, verdicts := range map[string][]cloud.Verdict{"commands": s.Audit.Gaps(), "load-balancer-commands": s.Audit.Unserved()} {
		for _, command := range s.Audit.Suggest(verdicts) {
			results[key] += command + "\n"
		}
	}
	return results, nil
}

// verdicts lists every one, and first those that deny, in case the end is cut off.
func verdicts(s *integrator.Survey) string {
	rows := display.Table{{"RESULT", "FLOW", "PORTS", "FROM", "TO", "DIRECTION", "RULE"}}
	for _, v := range slices.SortedStableFunc(slices.Values(s.Audit.Verdicts), func(a, b cloud.Verdict) int { return cmp.Compare(b.Rule.Action, a.Rule.Action) }) {
		result, flow, rule := "allowed", v.Need.Purpose, v.Rule.Name
		if v.Rule.Action == cloud.Deny {
			result = "DENIED"
		}
		if v.Reply {
			flow += ", replies"
		}
		if v.Rule.Action == cloud.Deny && v.Rule.Implied {
			rule = "missing: " + v.Missing()
		}
		if v.Doubt != nil {
			result, rule = "unknown", fmt.Sprintf("perhaps %s, else %s", v.Doubt.Name, rule)
		}
		rows.Add(result, flow, v.Traffic.String(), s.Names(v.From), s.Names(v.To), string(v.Direction), rule)
	}
	return rows.String()
}
