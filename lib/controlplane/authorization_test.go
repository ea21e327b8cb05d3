package controlplane

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"leadline/lib/base/pki"
	"leadline/lib/kube/access"
)

func TestAccessRulesComeFirstWhicheverModesRun(t *testing.T) {
	p := plane(t, func(o *Options) {
		o.AuthorizationMode, o.APIArgs = "node rbac,\nWEBHOOK", "authorization-webhook-config-file=/etc/hook authorization-webhook-cache-authorized-ttl=0"
	})
	var file string
	for _, arg := range command(must(p.APIServer(nil, pki.Files{}, ""))) {
		if value, ok := strings.CutPrefix(arg, "--authorization-config="); ok {
			file = value
		} else if strings.HasPrefix(arg, "--authorization-") {
			t.Errorf("the API server would refuse %s", arg)
		}
	}
	if err := p.Enforce([]access.Rule{{Name: "early", Conditions: []string{"false"}}}); err != nil {
		t.Fatal(err)
	}
	// The option changes, and the API server has yet to restart.
	p.Settings = must(with(func(*Options) {}).Parse())
	if err := p.Enforce([]access.Rule{{Name: "late", Conditions: []string{"true"}}}); err != nil {
		t.Fatal(err)
	}
	var config authorizationConfig
	if err := json.Unmarshal(must(os.ReadFile(file)), &config); err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, a := range config.Authorizers {
		names = append(names, a.Name)
	}
	if !slices.Equal(names, []string{"leadline-late", "node", "rbac", "webhook"}) {
		t.Fatalf("the authorizers are %q", names)
	}
	if ours, theirs := config.Authorizers[0].Webhook, config.Authorizers[3].Webhook; ours.FailurePolicy != "Deny" || theirs.Connection.Kubeconfig != "/etc/hook" || theirs.AuthorizedTTL != "1ns" {
		t.Errorf("the webhooks are %+v and %+v", ours, theirs)
	}
}
