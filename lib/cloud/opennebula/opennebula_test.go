package opennebula

import (
	"testing"

	"go.yaml.in/yaml/v3"

	"leadline/lib/base/reason"
	"leadline/lib/cloud"
	"leadline/lib/interfaces/cloudrel"
	"leadline/tests/cloudtest"
	"leadline/tests/standin"
	fake "leadline/tests/standin/opennebula"
)

const lacking = "OpenNebula network private lacks an ingress group rule for "

func TestContract(t *testing.T) {
	cloudtest.Contract{Open: Open, New: func(machines int) standin.Cloud { return fake.New(machines) }}.Test(t)
}

func driver(name string) func(*fake.Cloud) {
	return func(c *fake.Cloud) {
		for _, vm := range c.VMs {
			vm.NIC.Driver = name
		}
	}
}

func TestASitesOwnDriverMayIgnoreGroups(t *testing.T) {
	one := fake.New(3)
	one.CutInternalTraffic()
	driver("sdn")(one)
	b := cloudtest.Serve(t, Open, one)
	b.WantDoubt("network driver sdn")

	b.Repair(cloud.ClusterPorts)
	driver("fw")(one)
	b.WantGap("")
}

func TestGroups(t *testing.T) {
	inbound := func(rule fake.Rule) func(*fake.Cloud) {
		return func(c *fake.Cloud) {
			rule.Type = "inbound"
			c.Groups[0].Rules = append(c.Groups[0].Rules, rule)
		}
	}
	for name, test := range map[string]struct {
		edit func(*fake.Cloud)
		gap  string
	}{
		"a network":       {inbound(fake.Rule{Protocol: "ALL", Network: "7"}), ""},
		"addresses":       {inbound(fake.Rule{Protocol: "ALL", Address: "10.77.0.11", Size: "3"}), ""},
		"one too few":     {inbound(fake.Rule{Protocol: "ALL", Address: "10.77.0.11", Size: "2"}), lacking + "6443/tcp"},
		"a list of ports": {inbound(fake.Rule{Protocol: "TCP", Ports: "22,6443,10000:11000"}), lacking + "4789/udp"},
		"nothing out":     {func(c *fake.Cloud) { c.Groups[0].Rules = nil }, "OpenNebula network private lacks an egress group rule for 6443/tcp"},
		"an open NIC":     {func(c *fake.Cloud) { c.VMs[0].NIC.Groups = "" }, lacking + "10250/tcp"},
		"Open vSwitch":    {driver("ovswitch"), ""},
		"a plain bridge":  {driver("bridge"), ""},
		"elastic":         {driver("elastic"), lacking + "6443/tcp"},
		"nodeport":        {driver("nodeport"), lacking + "6443/tcp"},
		"ebtables":        {driver("ebtables"), lacking + "6443/tcp"},
	} {
		t.Run(name, func(t *testing.T) {
			one := fake.New(3)
			one.CutInternalTraffic()
			test.edit(one)
			open := one.VMs[0].NIC.Groups == ""
			b := cloudtest.Serve(t, Open, one)
			b.WantGap(test.gap)
			b.Repair(cloud.ClusterPorts)
			b.WantGap("")
			if open && one.VMs[0].NIC.Groups != "" {
				t.Error("an open NIC was given a group, which closes it")
			}
		})
	}
}

func TestAnAddressThatPassesToAStrangerIsShutOut(t *testing.T) {
	one := fake.New(3)
	one.CutInternalTraffic()
	b := cloudtest.Serve(t, Open, one)
	b.WantCommand(`onevm sg-attach 41 0 "$GROUP"`)
	b.WantCommand(`RULES=$(mktemp) && echo 'NAME="kubernetes-ingress" RULE=[PROTOCOL="TCP",RULE_TYPE="INBOUND",IP="10.77.0.11",SIZE="3",RANGE="10250"] ` +
		`RULE=[PROTOCOL="TCP",RULE_TYPE="INBOUND",IP="10.77.0.11",SIZE="3",RANGE="6443"] ` +
		`RULE=[PROTOCOL="UDP",RULE_TYPE="INBOUND",IP="10.77.0.11",SIZE="3",RANGE="4789"]' >"$RULES"`)
	b.Repair(cloud.Everything)

	one.VMs[2].ID, one.VMs[2].NIC.Groups, one.Slow, b.Members = 99, "0", 1, 2
	if b.Follow(); one.Slow > 0 || b.Reaches(2, 0, cloud.Port(cloud.TCP, 6443)) {
		t.Errorf("the cloud holds %s", one.State())
	}

	one.Groups[1].Failed = []int{41}
	_, err := b.TryRepair(t.Context(), cloud.ClusterPorts)
	cloudtest.WantReason(t, err, cloud.CodeFailed, "VM 41 did not take it: onesecgroup commit 101 --recover")
}

func TestWhatTheControllerTakesForGranted(t *testing.T) {
	reserve := func(c *fake.Cloud, name string) { c.Networks = append(c.Networks, fake.Network{ID: 8, Name: name}) }
	for want, edit := range map[string]func(*fake.Cloud){
		"network private has no ETHER address range for the router: onevnet addar 7 --size 16": func(c *fake.Cloud) { c.Networks[0].Ranges = c.Networks[0].Ranges[1:] },
		"needs address range 1 of network private to be ETHER":                                 func(c *fake.Cloud) { c.Networks[0].Ranges[0].ID = 2 },
		"has no free lease: raise SIZE with onevnet updatear 7 1":                              func(c *fake.Cloud) { c.Networks[0].Ranges[0].Used = 16 },
		"no free address for Services: raise SIZE with onevnet updatear 7 0":                   func(c *fake.Cloud) { c.Networks[0].Ranges[1].Size = 3 },
		"shows 2 networks named private":                                                       func(c *fake.Cloud) { reserve(c, "private") },
		"onemarketapp export 'Service Virtual Router' virtual-router -d default":               func(c *fake.Cloud) { c.Templates = nil },
		"2 templates are named virtual-router":                                                 func(c *fake.Cloud) { c.Templates = append(c.Templates, c.Templates...) },
		"has no CONTEXT: add one with onetemplate update 3":                                    func(c *fake.Cloud) { c.Templates[0].Context = nil },
		"CONTEXT/ETH0_IP of VM 41 to be 10.77.0.12":                                            func(c *fake.Cloud) { c.VMs[1].ContextAddr = "" },
		"stops at VM 5, which has no OS/UUID":                                                  func(c *fake.Cloud) { c.VMs = append([]*fake.VM{{ID: 5}}, c.VMs...) },
	} {
		one := fake.New(3)
		edit(one)
		_, err := cloudtest.Serve(t, Open, one).TryController("")
		cloudtest.WantReason(t, err, cloud.CodeNotPrepared, want)
	}

	one := fake.New(3)
	public := fake.Network{ID: 9, Name: "public", Ranges: []fake.Range{{Type: "IP4", Address: "192.0.2.1", Size: 1, Used: 1}, {ID: 1, Type: "ETHER", Size: 1, Used: 1}}}
	one.Networks = append(one.Networks, public)
	reserve(one, "lab-vr")
	reserve(one, "lab-lb")
	controller, err := cloudtest.Serve(t, Open, one).TryController("public")
	if err != nil || controller.Note == nil || controller.Note.Level != reason.LevelNote {
		t.Fatalf("ranges that the controller has filled itself give %v and %v", err, controller.Note)
	}
	var file map[string]map[string]map[string]string
	err = yaml.Unmarshal([]byte(controller.Files[cloudrel.ConfigFile]), &file)
	if c := file["opennebula"]; err != nil || c["endpoint"]["ONE_AUTH"] != "integrator:"+fake.Password ||
		c["publicNetwork"]["name"] != "public" || c["privateNetwork"]["name"] != "private" || c["virtualRouter"]["templateName"] != "virtual-router" {
		t.Errorf("the configuration is %v, %v", file, err)
	}
}
