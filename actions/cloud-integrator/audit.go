package cloudintegrator

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"leadline/lib/cloud"
	"leadline/lib/cloud/integrator"
	"leadline/lib/juju"
)

func audit(ctx context.Context, i *integrator.Integrator) (juju.Results, error) {
	if err := inspect(ctx, i); err != nil {
		return nil, err
	}
	results := juju.Results{"flows": table(i), "outcome": cmp.Or(i.Doubt(), "the cloud allows all traffic between members that the cluster needs")}
	if cause := cmp.Or(i.Gap(), i.Strays()); cause != nil {
		results["outcome"] = cause.Error()
	}
	for key, verdicts := range map[string][]cloud.Verdict{"commands": i.Audit.Gaps(), "load-balancer-commands": i.Audit.Unserved()} {
		for _, command := range i.Audit.Suggest(verdicts) {
			results[key] += command.String() + "\n"
		}
	}
	return results, nil
}

// table lists every verdict, and first those that deny, in case the end is cut off.
func table(i *integrator.Integrator) string {
	var text strings.Builder
	rows := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(rows, "RESULT\tFLOW\tPORTS\tFROM\tTO\tDIRECTION\tRULE")
	for _, v := range slices.SortedStableFunc(slices.Values(i.Audit.Verdicts), func(a, b cloud.Verdict) int { return cmp.Compare(b.Rule.Action, a.Rule.Action) }) {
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
		fmt.Fprintf(rows, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", result, flow, v.Traffic, i.Names(v.From), i.Names(v.To), v.Direction, rule)
	}
	_ = rows.Flush() // A strings.Builder cannot fail.
	return text.String()
}
