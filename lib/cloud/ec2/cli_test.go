//go:build soak

package ec2

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"leadline/tests/cloudtest"
	fake "leadline/tests/standin/ec2"
)

// TestSoakTheAuditsCommandsWorkInAWSsCLI pastes them into a shell, as an operator does.
func TestSoakTheAuditsCommandsWorkInAWSsCLI(t *testing.T) {
	for name, layout := range map[string]func(*fake.Cloud){
		"one model":    func(*fake.Cloud) {},
		"some of each": func(c *fake.Cloud) { c.MakeManual(0) },
		"no egress": func(c *fake.Cloud) {
			for _, group := range c.Groups {
				group.Egress = nil
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			region := fake.New(3)
			layout(region)
			region.CutInternalTraffic()
			b := cloudtest.Serve(t, Open, region)
			audit := b.Audit()
			script := slices.Concat([]string{`aws() { command aws --endpoint-url "$ENDPOINT" "$@"; }`}, audit.Suggest(audit.Gaps()), audit.Suggest(audit.Unserved()))
			shell := exec.CommandContext(t.Context(), "sh", "-ec", strings.Join(script, "\n"))
			shell.Env = []string{
				"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "ENDPOINT=" + b.Credentials.Endpoint, "AWS_EC2_METADATA_DISABLED=true",
				"AWS_ACCESS_KEY_ID=" + b.Credentials.Fields["access-key"], "AWS_SECRET_ACCESS_KEY=" + b.Credentials.Fields["secret-key"],
			}
			if said, err := shell.CombinedOutput(); err != nil {
				t.Fatalf("%v: %s", err, said)
			}
			if b.WantGap(""); len(b.Audit().Unserved()) > 0 {
				t.Error("load balancers are still shut out")
			}
			if stalls := region.RemoveMachine(2); len(stalls) > 0 {
				t.Errorf("Juju cannot delete %v", stalls)
			}
		})
	}
}
