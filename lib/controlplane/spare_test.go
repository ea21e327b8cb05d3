package controlplane

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"leadline/lib/agent/agentapi"
	"leadline/lib/interfaces/control"
	"leadline/lib/juju"
	"leadline/lib/machine/probe"
)

// Each letter is a machine, the first being the one that asks: u for up, d for down, p for paused, and - for one with no such server.
func TestAMasterIsSparedOnlyIfTheRestServe(t *testing.T) {
	const noAPI, noQuorum = "no other master's API", "no quorum"
	for _, test := range []struct{ masters, members, want string }{
		{"uuu", "uuu", "<nil>"},
		{"u", "u", noAPI},
		{"udp", "uuu", noAPI},
		{"uup", "uuu", noQuorum},
		{"uuu", "uud", noQuorum},
		{"uuu", "duu", "<nil>"},
		{"uu", "u", noQuorum},
		{"uu", "-u", "<nil>"},
		{"uup", "uuuuu", "<nil>"},
	} {
		address := func(machine int) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, byte(machine)}) }
		plan, report := agentapi.Plan{Paths: map[string][]probe.Target{}}, agentapi.Report{Paths: map[string][]probe.Observation{}}
		var masters []juju.From[control.Server]
		for group, states := range map[string]string{agentapi.APIGroup: test.masters, EtcdGroup: test.members} {
			for machine, state := range states {
				if state != '-' {
					plan.Paths[group] = append(plan.Paths[group], probe.Target{Addr: address(machine)})
					report.Paths[group] = append(report.Paths[group], probe.Observation{Outcome: probe.OK, Ready: state != 'd'})
					masters = append(masters, juju.From[control.Server]{Value: control.Server{Addr: address(machine), Paused: state == 'p'}})
				}
			}
		}
		if got := fmt.Sprint(judgeSpare([]netip.Addr{address(0)}, masters, plan, report)); !strings.Contains(got, test.want) {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}
