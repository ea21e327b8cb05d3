package openstack

import (
	"testing"

	"leadline/lib/cloud"
	"leadline/lib/interfaces/cloudrel"
	"leadline/tests/cloudtest"
	"leadline/tests/standin"
	fake "leadline/tests/standin/openstack"
)

const lacking = "OpenStack network private lacks an ingress group rule for 6443/tcp"

func TestContract(t *testing.T) {
	cloudtest.Contract{Open: Open, New: func(machines int) standin.Cloud { return fake.New(machines) }}.Test(t)
}

func TestGroupsAndPortSecurity(t *testing.T) {
	ingress := func(rule fake.Rule) func(*fake.Cloud) {
		return func(c *fake.Cloud) {
			rule.Direction = "ingress"
			c.Groups[0].Rules = append(c.Groups[0].Rules, rule)
		}
	}
	unsecure := func(ports ...int) func(*fake.Cloud) {
		return func(c *fake.Cloud) {
			for _, i := range ports {
				c.Ports[i].Secured, c.Ports[i].Groups = false, nil
			}
		}
	}
	for name, test := range map[string]struct {
		edit func(*fake.Cloud)
		gap  string
	}{
		"a range":          {ingress(fake.Rule{EtherType: "IPv4", Prefix: "10.77.0.8/29"}), ""},
		"too small":        {ingress(fake.Rule{EtherType: "IPv4", Prefix: "10.77.0.8/30"}), lacking},
		"IPv6 only":        {ingress(fake.Rule{EtherType: "IPv6"}), lacking},
		"TCP by number":    {ingress(fake.Rule{EtherType: "IPv4", Protocol: "6"}), "OpenStack network private lacks an ingress group rule for 4789/udp"},
		"no port security": {unsecure(0, 1, 2), ""},
		"on one port":      {unsecure(1), lacking},
		"no groups":        {func(c *fake.Cloud) { c.Ports[1].Groups = nil }, "OpenStack network private lacks an egress group rule for 6443/tcp"},
		"stateless": {func(c *fake.Cloud) {
			c.Groups[0].Stateful = false
			ingress(fake.Rule{EtherType: "IPv4", Protocol: "tcp", First: 6443, Last: 10250})(c)
		}, "OpenStack network private lacks an ingress group rule for replies from 6443/tcp"},
	} {
		t.Run(name, func(t *testing.T) {
			project := fake.New(3)
			project.CutInternalTraffic()
			test.edit(project)
			b := cloudtest.Serve(t, Open, project)
			b.WantGap(test.gap)
			b.Repair(cloud.ClusterPorts)
			b.WantGap("")
			followed, err := b.Audit().Follow()
			if again := b.Repair(cloud.ClusterPorts); len(again)+len(followed) > 0 || err != nil {
				t.Errorf("the repair does not settle: %v, %v, %v", again, followed, err)
			}
		})
	}
}

func TestWhatARepairMakes(t *testing.T) {
	project := fake.New(3)
	project.CutInternalTraffic()
	b := cloudtest.Serve(t, Open, project)
	b.WantCommand("openstack security group rule create kubernetes-ingress --ingress --protocol udp --dst-port 4789 --remote-ip 10.77.0.12/31")

	project.QuotaSpent = true
	_, err := b.TryRepair(t.Context(), cloud.Everything)
	cloudtest.WantReason(t, err, cloud.CodeFailed, "Quota exceeded")

	project.QuotaSpent = false
	b.Repair(cloud.Everything)
	if made := project.Groups[1]; len(project.Groups) != 2 || len(made.Rules) != 1 || made.Rules[0].RemoteGroup != made.ID {
		t.Errorf("want one rule from the group itself, got %s", project.State())
	}

	project.Groups[1].Rules[0] = fake.Rule{Direction: "ingress", EtherType: "IPv4", AddressGroup: "some"}
	b.WantDoubt("an address group in group " + cloudtest.Owner().Name())
}

func TestController(t *testing.T) {
	b := cloudtest.Serve(t, Open, fake.New(3))
	cloudtest.WantParts(t, b.Controller().Files[cloudrel.ConfigFile],
		`password = "the \"lab\";#\\"`, `tenant-domain-name = "users"`, "[LoadBalancer]\nmanage-security-groups = \"true\"\n")
	cloudtest.WantParts(t, b.Audit().Hosts[1].ProviderID, "openstack:///server-1")

	b.Credentials.Fields = map[string]string{"application-credential-id": "1", "application-credential-secret": fake.Password}
	cloudtest.WantParts(t, b.Controller().Files[cloudrel.ConfigFile], `application-credential-id = "1"`)

	b.Credentials.Region = "elsewhere"
	_, err := b.TryAudit(t.Context())
	cloudtest.WantReason(t, err, cloud.CodeFailed, "No suitable endpoint")
}

func TestTheControllerSuitsTheCloudsOctavia(t *testing.T) {
	const off = "[LoadBalancer]\nenabled = \"false\"\n"
	for name, test := range map[string]struct {
		edit         func(*fake.Cloud)
		config, note string
	}{
		"no Octavia": {func(c *fake.Cloud) { c.Drivers = nil }, off, "OpenStack has no Octavia: use load-balancer-cidrs"},
		"no role":    {func(c *fake.Cloud) { c.Forbids = "os_load-balancer_api:provider:get_all" }, off, "grant load-balancer_member"},
		"only OVN":   {func(c *fake.Cloud) { c.Drivers = []string{"ovn"} }, "lb-provider = \"ovn\"\nlb-method = \"SOURCE_IP_PORT\"", ""},
		"a vendor's": {func(c *fake.Cloud) { c.Drivers = []string{"f5"} }, `lb-provider = "f5"`, ""},
	} {
		t.Run(name, func(t *testing.T) {
			project := fake.New(3)
			test.edit(project)
			controller := cloudtest.Serve(t, Open, project).Controller()
			cloudtest.WantParts(t, controller.Files[cloudrel.ConfigFile], test.config)
			if lacks := test.note != ""; controller.NoBalancers != lacks || (controller.Note != nil) != lacks {
				t.Fatalf("NoBalancers is %t, with the note %v", controller.NoBalancers, controller.Note)
			}
			if controller.Note != nil {
				cloudtest.WantParts(t, controller.Note.Line(), test.note)
			}
		})
	}
}

func TestFollowingAnOperatorsRuleOpensOnlyItsProtocol(t *testing.T) {
	project := fake.New(3)
	project.CutInternalTraffic()
	b := cloudtest.Serve(t, Open, project)
	b.Repair(cloud.ClusterPorts)
	own := project.Groups[1]
	own.Rules = append(own.Rules, fake.Rule{ID: "ping", Group: own.ID, Direction: "ingress", EtherType: "IPv4", Protocol: "icmp", Prefix: "192.0.2.0/24"})
	b.Follow()
	if again := b.Follow(); len(again) > 0 || b.Reaches(1, 2, cloud.Port(cloud.TCP, 8080)) {
		t.Errorf("following again made %v, and the cloud holds %s", again, project.State())
	}
}
