package gce

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"leadline/lib/cloud"
	"leadline/lib/interfaces/cloudrel"
	"leadline/tests/cloudtest"
	"leadline/tests/standin"
	fake "leadline/tests/standin/gce"
)

const lacking = "GCE network default lacks rule default-allow-internal for 6443/tcp"

func TestContract(t *testing.T) {
	cloudtest.Contract{Open: Open, New: func(machines int) standin.Cloud { return fake.New(machines) }}.Test(t)
}

func deny(priority int, direction string) fake.Firewall {
	return fake.Firewall{Name: "no", Network: fake.Network, Priority: priority, Direction: direction, Denied: []fake.Ports{{Protocol: "all"}}}
}

func allow(edit func(*fake.Firewall)) fake.Firewall {
	rule := fake.Firewall{Name: "yes", Network: fake.Network, Priority: 1000, Allowed: []fake.Ports{{Protocol: "6"}, {Protocol: "udp", Ports: []string{"4789"}}}}
	edit(&rule)
	return rule
}

func policyOf(kind, action string, match standin.Object) standin.Object {
	match["layer4Configs"] = []standin.Object{{"ipProtocol": "all"}}
	return standin.Object{"type": kind, "name": "p", "rules": []standin.Object{
		{"priority": 2147483647, "direction": "INGRESS", "action": "goto_next",
			"match": standin.Object{"srcIpRanges": []string{"0.0.0.0/0"}, "layer4Configs": match["layer4Configs"]}},
		{"priority": 7, "direction": "INGRESS", "action": action, "match": match},
	}}
}

func fromAll(kind, action string) standin.Object {
	return policyOf(kind, action, standin.Object{"srcIpRanges": []string{"10.0.0.0/8"}})
}

func TestRules(t *testing.T) {
	const byRule, byPolicy = "rule no in GCE network default denies 6443/tcp", "rule 7 of policy p in GCE network default denies 6443/tcp"
	all := []string{"machine-0", "machine-1", "machine-2"}
	for name, test := range map[string]struct {
		rules         []fake.Firewall
		policies      []standin.Object
		policiesFirst bool
		gap           string
		firm          bool
	}{
		"no rules":            {gap: lacking},
		"tags":                {rules: []fake.Firewall{allow(func(f *fake.Firewall) { f.SourceTags, f.TargetTags = all, all })}},
		"too few sources":     {rules: []fake.Firewall{allow(func(f *fake.Firewall) { f.SourceTags = all[:2] })}, gap: lacking},
		"a range or a tag":    {rules: []fake.Firewall{allow(func(f *fake.Firewall) { f.SourceTags, f.SourceRanges = all[:2], []string{"10.77.0.13"} })}},
		"service accounts":    {rules: []fake.Firewall{allow(func(f *fake.Firewall) { f.SourceAccounts, f.TargetAccounts = []string{"a@b"}, []string{"a@b"} })}},
		"another destination": {rules: []fake.Firewall{allow(func(f *fake.Firewall) { f.DestinationRanges = []string{"10.77.0.12/31"} })}, gap: lacking},
		"IPv6 only":           {rules: []fake.Firewall{allow(func(f *fake.Firewall) { f.SourceRanges = []string{"::/0"} })}, gap: lacking},
		"disabled":            {rules: []fake.Firewall{allow(func(f *fake.Firewall) { f.Disabled = true })}, gap: lacking},
		"another network":     {rules: []fake.Firewall{allow(func(f *fake.Firewall) { f.Network += "2" })}, gap: lacking},
		"a lower denial":      {rules: []fake.Firewall{deny(1001, ""), allow(func(*fake.Firewall) {})}},
		"a tie":               {rules: []fake.Firewall{allow(func(*fake.Firewall) {}), deny(1000, "")}, gap: byRule, firm: true},
		"priority 0":          {rules: []fake.Firewall{deny(0, "INGRESS")}, gap: byRule, firm: true},
		"a catch-all":         {rules: []fake.Firewall{deny(65000, "INGRESS")}, gap: byRule},
		"egress":              {rules: []fake.Firewall{deny(65000, "EGRESS")}, gap: byRule},

		"an organisation denies":  {policies: []standin.Object{fromAll("HIERARCHY", "deny")}, gap: byPolicy, firm: true},
		"an organisation allows":  {policies: []standin.Object{fromAll("HIERARCHY", "allow")}, rules: []fake.Firewall{deny(0, "")}},
		"an organisation passes":  {policies: []standin.Object{fromAll("HIERARCHY", "goto_next")}, gap: lacking},
		"a network policy denies": {policies: []standin.Object{fromAll("NETWORK_REGIONAL", "allow"), fromAll("NETWORK", "deny")}, gap: byPolicy},
		"and comes first":         {policies: []standin.Object{fromAll("NETWORK", "deny")}, policiesFirst: true, gap: byPolicy, firm: true},
		"a country is denied":     {policies: []standin.Object{policyOf("HIERARCHY", "deny", standin.Object{"srcRegionCodes": []string{"AQ"}})}, gap: lacking},
	} {
		t.Run(name, func(t *testing.T) {
			project := fake.New(3)
			project.Firewalls, project.Policies, project.PoliciesFirst = slices.Clone(test.rules), test.policies, test.policiesFirst
			for _, instance := range project.Instances {
				instance.Accounts = []fake.Account{{Email: "a@b"}}
			}
			b := cloudtest.Serve(t, Open, project)
			b.WantGap(test.gap)
			b.Repair(cloud.ClusterPorts)
			if !test.firm {
				test.gap = ""
			}
			b.WantGap(test.gap)
			if again := b.Repair(cloud.ClusterPorts); len(again) > 0 {
				t.Errorf("a second repair made %v", again)
			}
			if got := project.Firewalls[:len(test.rules)]; len(got) > 0 && standin.Dump(got) != standin.Dump(test.rules) {
				t.Errorf("others' rules have become %v", got)
			}
		})
	}
}

func TestASecureTagLeavesDoubt(t *testing.T) {
	project := fake.New(3)
	project.CutInternalTraffic()
	project.Policies = []standin.Object{policyOf("NETWORK", "allow", standin.Object{"srcSecureTags": []standin.Object{{"name": "tagValues/1"}}})}
	cloudtest.Serve(t, Open, project).WantDoubt("rule 7 of policy p")
}

func TestWhatARepairMakes(t *testing.T) {
	project := fake.New(4)
	project.CutInternalTraffic()
	b := cloudtest.Serve(t, Open, project)
	b.WantCommand("gcloud compute firewall-rules create default-kubernetes-ingress --project=leadline-lab --network=default --direction=INGRESS " +
		"--allow=tcp:6443,tcp:10250,udp:4789 --source-ranges=10.77.0.11/32,10.77.0.12/31 --destination-ranges=10.77.0.11/32,10.77.0.12/31")

	project.QuotaSpent = true
	_, err := b.TryRepair(t.Context(), cloud.Everything)
	cloudtest.WantReason(t, err, cloud.CodeFailed, "QUOTA_EXCEEDED")

	project.QuotaSpent, project.Slow = false, 2
	b.Repair(cloud.Everything)
	tag := []string{cloudtest.Owner().Name()}
	made := &project.Firewalls[1]
	if len(made.SourceRanges) > 0 || !slices.Equal(made.SourceTags, tag) || !slices.Equal(made.TargetTags, tag) || project.Slow > 0 {
		t.Errorf("made %+v, and left %d looks at the operation", made, project.Slow)
	}
	if got := fmt.Sprint(project.Instances[0].Tags.Items, project.Instances[3].Tags.Items); got != "[machine-0 "+tag[0]+"] [machine-3]" {
		t.Errorf("the tags are %s", got)
	}

	made.Description = "ours now"
	_, err = b.TryRepair(t.Context(), cloud.Everything)
	made.Disabled = true
	if err != nil {
		t.Errorf("another's rule that suffices gave %v", err)
	}
	_, err = b.TryRepair(t.Context(), cloud.Everything)
	cloudtest.WantReason(t, err, cloud.CodeCannotRepair, "is someone else's")
	if b.Purge(cloud.Repairs); len(project.Firewalls) != 2 {
		t.Errorf("a purge left %v", project.Firewalls)
	}
}

func TestController(t *testing.T) {
	project := fake.New(3)
	modelTag := "juju-" + cloudtest.Owner().ModelUUID
	for _, instance := range project.Instances {
		instance.Tags.Items = []string{modelTag}
	}
	b := cloudtest.Serve(t, Open, project)
	controller := b.Controller()
	cloudtest.WantParts(t, controller.Files[cloudrel.ConfigFile], `node-tags = "`+modelTag, `token-url = "nil"`, `local-zone = "europe-west1-b"`, `network-name = "default"`)
	cloudtest.WantParts(t, b.Audit().Hosts[1].ProviderID, "gce://leadline-lab/europe-west1-b/machine-1")
	if len(controller.Changes) > 0 {
		t.Errorf("Juju's own machines need %v", controller.Changes)
	}

	// Juju's oauth2 credential holds the same key in pieces.
	var account key
	if err := json.Unmarshal([]byte(controller.Files[cloudrel.KeyFile]), &account); err != nil {
		t.Fatal(err)
	}
	b.Credentials.Fields = map[string]string{"client-email": account.Email, "private-key": account.PrivateKey, "project-id": account.Project, "token-uri": account.TokenURI}
	project.Instances[1].Name, project.Instances[1].Hostname = "other", "machine-1.example.com"
	_, err := b.TryController("")
	cloudtest.WantReason(t, err, cloud.CodeNotPrepared, "node machine-1 to be named other")
}

// BenchmarkAudit is a whole audit, with the SDK's and the stand-in's time.
func BenchmarkAudit(b *testing.B) {
	const machines, rules = 500, 2000
	project := fake.New(machines)
	for i := range rules - len(project.Firewalls) {
		rule := fake.Firewall{
			Name: fmt.Sprint("rule-", i), Network: fake.Network, Priority: i, TargetTags: []string{fmt.Sprint("machine-", i%machines)},
			SourceRanges: []string{fmt.Sprintf("10.77.%d.%d/28", i%2, i%256)},
			Allowed:      []fake.Ports{{Protocol: "tcp", Ports: []string{"6443", "10250", fmt.Sprint(30000 + i)}}, {Protocol: "udp"}},
		}
		if i%3 == 0 {
			rule.Allowed, rule.Denied = nil, rule.Allowed
		}
		project.Firewalls = append(project.Firewalls, rule)
	}
	bench := cloudtest.Serve(b, Open, project)
	bench.Members = machines
	for b.Loop() {
		bench.Audit()
	}
	b.ReportMetric(float64(len(project.Calls))/float64(b.N), "calls/op")
}
