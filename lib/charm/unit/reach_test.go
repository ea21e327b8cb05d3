package unit_test

import (
	"context"
	"net/netip"
	"testing"

	"leadline/lib/charm/unit"
	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
	"leadline/lib/machine/firewall"
	"leadline/lib/machine/probe"
	"leadline/lib/machine/trace"
)

const noTraffic = "no traffic to kubernetes-master/0 10.77.0.11 (6443/tcp, all ports): allow internal traffic in the cloud firewall"

func TestFilteredPathBlamesNoHealthyUnitAndClears(t *testing.T) {
	c := deploy(t)
	c.client.Agent.Sees = silence
	c.Settle()
	c.client.WantStatus(juju.Blocked, noTraffic)
	c.server.WantStatus(juju.Active, "ready")
	wantStarts(t, c.client, "kubelet", 0)
	c.client.WantSettled()
	c.server.WantSettled()

	c.client.Agent.Sees = nil
	c.Settle()
	c.client.WantStatus(juju.Active, "ready")
	if left := c.relation.Data(string(c.client.Name))["complaints"]; left != "" {
		t.Errorf("the complaint stays: %s", left)
	}
}

func TestAskingTellsASilentPeerFromAFilteredPath(t *testing.T) {
	c := running(t)
	// The second outage must not be answered by the reply of the first.
	for range 2 {
		c.client.Agent.Sees = silence
		c.client.Wake()
		c.client.Wake()
		c.client.WantStatus(juju.Waiting, "answers neither on 6443/tcp nor through Juju")

		c.Model.Model.Settle()
		c.client.WantStatus(juju.Blocked, noTraffic)

		c.client.Agent.Sees = nil
		c.Settle()
		c.client.WantStatus(juju.Active, "ready")
	}
	wantStarts(t, c.client, "kubelet", 1)
}

func TestALossIsBlamedOnItsOwnMachine(t *testing.T) {
	loses := func(way trace.Way) func(probe.Target) probe.Observation {
		return func(target probe.Target) probe.Observation {
			if target.Incoming != (way == trace.Unanswered) {
				return probe.Observation{Outcome: probe.OK}
			}
			return probe.Observation{Outcome: probe.Timeout, Loss: trace.Loss{Way: way, By: "a tc filter on eth0", Fix: "remove it"}}
		}
	}
	c := running(t)
	c.client.Agent.Sees = loses(trace.Unsent)
	c.Settle()
	c.client.WantStatus(juju.Blocked, "6443/tcp to 10.77.0.11 does not leave this machine (a tc filter on eth0): remove it")
	c.server.WantStatus(juju.Active, "ready")

	c.client.Agent.Sees, c.server.Agent.Sees = silence, loses(trace.Unanswered)
	c.Settle()
	c.server.WantStatus(juju.Blocked, "this machine does not answer 6443/tcp from 10.77.0.12 (a tc filter on eth0): remove it")
	c.client.WantStatus(juju.Waiting, "6443/tcp is lost on the machine of kubernetes-master/0")
	c.server.WantSettled()

	c.client.Agent.Sees = nil
	c.Settle()
	c.server.WantStatus(juju.Active, "ready")
	if left := c.server.Plan().Paths["callers"]; len(left) > 0 {
		t.Errorf("the agent still watches %v", left)
	}
}

func TestFirewallIsBlamedOnItsOwnMachine(t *testing.T) {
	drops := func(direction firewall.Direction, rule string) func(firewall.Packet) string {
		return func(p firewall.Packet) string {
			if p.Direction == direction && p.From.String() == "10.77.0.12" && p.To.String() == "10.77.0.11" && p.Port == serverPort {
				return rule
			}
			return ""
		}
	}
	t.Run("the server's", func(t *testing.T) {
		c := running(t)
		bystander := c.clients.AddUnit()
		c.client.Agent.Sees, c.server.Firewall.Drops = silence, drops(firewall.Inbound, "ufw default deny")
		c.Settle()
		c.server.WantStatus(juju.Blocked, "this machine's firewall blocks 6443/tcp (ufw default deny)")
		c.client.WantStatus(juju.Waiting, "the firewall on kubernetes-master/0 blocks 6443/tcp (ufw default deny)")
		bystander.WantStatus(juju.Active, "ready")

		c.client.Agent.Sees, c.server.Firewall.Drops = nil, nil
		c.Settle()
		c.server.WantStatus(juju.Active, "ready")
	})
	t.Run("the client's", func(t *testing.T) {
		c := running(t)
		c.client.Agent.Sees, c.client.Firewall.Drops = silence, drops(firewall.Outbound, "iptables OUTPUT rule 1")
		c.Settle()
		c.client.WantStatus(juju.Blocked, "this machine's firewall blocks 6443/tcp to 10.77.0.11 (iptables OUTPUT rule 1)")
		c.server.WantStatus(juju.Active, "ready")
	})
}

func TestOneServerOfTwoIsEnough(t *testing.T) {
	c := running(t)
	second := c.servers.AddUnit()
	c.Settle()
	c.client.Agent.Sees = func(target probe.Target) probe.Observation {
		if target.Unit == string(second.Name) {
			return silence(target)
		}
		return probe.Observation{Outcome: probe.OK}
	}
	c.client.Wake()
	c.client.WantStatus(juju.Active, "ready; kubernetes-master/1 10.77.0.13 answers neither")
	c.Settle()
	c.client.WantStatus(juju.Blocked, "no traffic to kubernetes-master/1")
}

func TestProbeWithNoVerdictKeepsTheGateShut(t *testing.T) {
	c := deploy(t)
	c.client.Agent.Sees = func(probe.Target) probe.Observation { return probe.Observation{} }
	c.Settle()
	c.client.WantStatus(juju.Waiting, "probing 6443/tcp")
	wantStarts(t, c.client, "kubelet", 0)
}

func TestMalformedDataNamesItsUnit(t *testing.T) {
	c := running(t)
	c.relation.Set(string(c.server.Name), map[string]string{string(addressKey): "<html>"})
	c.client.Wake()
	c.client.WantStatus(juju.Blocked, "relation data of kubernetes-master/0 is malformed")

	c.relation.Set(string(c.client.Name), map[string]string{"complaints": `{"format":1,"data":7}`})
	c.server.Wake()
	c.server.WantStatus(juju.Active, "ready")
}

func TestMissingRelationGivesTheCommand(t *testing.T) {
	const command = "the api relation is missing: juju integrate kubernetes-worker kubernetes-master"
	c := deploy(t)
	c.client.Step()
	c.client.WantStatus(juju.Waiting, "joining the api relation")
	c.Settle()

	c.relation.Remove()
	c.Settle()
	c.client.WantStatus(juju.Blocked, command)
	if !c.client.Daemon.Healthy("kubelet") {
		t.Error("kubelet was stopped")
	}
	c.Integrate(c.servers.Application, c.clients.Application)
	c.Settle()
	c.client.WantStatus(juju.Active, "ready")
}

func TestBindKeepsToTheAddressInUse(t *testing.T) {
	c := running(t)
	on := func(device, addr string) juju.Address {
		return juju.Address{Interface: device, Addr: netip.MustParseAddr(addr)}
	}
	floating := on("eth0", "10.77.0.100")
	floating.Floating = true
	for _, step := range []struct {
		addresses []juju.Address
		want      string
		others    int
	}{
		{[]juju.Address{on("eth1", "10.88.0.11"), on("eth0", "10.77.0.11")}, "10.77.0.11", 1},
		{[]juju.Address{on("cni0", "10.244.0.1"), on("fan-252", "252.0.0.1"), floating, on("eth0", "10.77.0.99")}, "10.77.0.99", 0},
	} {
		c.server.Machine.Addresses = step.addresses
		c.server.Fire("config-changed")
		var got unit.Binding
		run := c.server.Do(func(ctx context.Context, u *unit.Unit) (err error) {
			got, err = u.Bind(ctx, "api")
			return err
		})
		if run.Err != nil || got.Addr.String() != step.want || len(got.Others) != step.others {
			t.Errorf("with %v: got %v (%v), want %s", step.addresses, got, run.Err, step.want)
		}
	}
	for _, unusable := range [][]juju.Address{{on("eth0", "fd00::1")}, nil} {
		c.server.Machine.Addresses = unusable
		c.server.Fire("config-changed")
		c.server.WantStatus(juju.Blocked, "endpoint api has no IPv4 address on this machine: juju bind kubernetes-master SPACE")
	}
	if addr, _ := jujutest.Get(c.relation, c.server.Name, addressKey); addr.String() != "10.77.0.99" {
		t.Errorf("the published address became %s", addr)
	}
}
