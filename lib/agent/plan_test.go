package agent

import (
	"os"
	"reflect"
	"testing"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
	"leadline/lib/base/stored"
)

func TestAnEmptiedPlanIsPutBack(t *testing.T) {
	plan := agentapi.Plan{Unit: "worker/0", Host: agentapi.HostPlan{VXLANPort: 4789}}
	for name, c := range map[string]struct {
		emptied    []string
		held, want agentapi.Plan
	}{
		"from its spare, at boot":      {[]string{""}, agentapi.Plan{}, plan},
		"from memory":                  {[]string{"", ".spare"}, plan, plan},
		"by the charm, which it wakes": {[]string{"", ".spare"}, agentapi.Plan{}, agentapi.Plan{Unit: plan.Unit}},
	} {
		t.Run(name, func(t *testing.T) {
			paths := layout.Paths{Root: t.TempDir(), Role: layout.Worker}
			file := agentapi.PlanFile(paths)
			if err := stored.SaveWithSpare(file, plan); err != nil {
				t.Fatal(err)
			}
			if err := disk.Write(agentapi.TenantFile(paths), []byte(`{"format":1,"data":{"unit":"worker/0","model-uuid":"m"}}`), disk.Private); err != nil {
				t.Fatal(err)
			}
			for _, suffix := range c.emptied {
				if err := os.Truncate(file+suffix, 0); err != nil {
					t.Fatal(err)
				}
			}
			if got, err := (&Agent{paths: paths, plan: c.held}).loadPlan(); err != nil || !reflect.DeepEqual(got, c.want) {
				t.Errorf("got %+v (%v), want %+v", got, err, c.want)
			}
			if kept, _, _ := stored.Load[agentapi.Plan](file); kept.Host.VXLANPort != c.want.Host.VXLANPort {
				t.Errorf("the file holds %+v", kept)
			}
		})
	}
}
