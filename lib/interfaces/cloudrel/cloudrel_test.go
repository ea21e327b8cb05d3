package cloudrel

import (
	"net/netip"
	"slices"
	"testing"

	"leadline/lib/base/reason"
	"leadline/lib/machine/diagnose"
)

func addrs(texts ...string) (list []netip.Addr) {
	for _, text := range texts {
		list = append(list, netip.MustParseAddr(text))
	}
	return list
}

func TestAFindingExplainsOnlyItsOwnPortAndMachines(t *testing.T) {
	const mine, theirs, other = "10.0.0.2", "10.0.0.1", "10.0.0.9"
	request := Request{Calls: []Flow{{Purpose: API, Addr: addrs(mine)[0]}}}
	dropped := reason.Blocked(diagnose.CodePortFiltered, "6443/tcp to master/0 %s is dropped", theirs)
	for name, test := range map[string]struct {
		finding  Finding
		probe    *reason.Reason
		explains bool
	}{
		"between all members":  {Finding{Ports: TCP(6443)}, dropped, true},
		"between the two":      {Finding{Ports: TCP(6443), From: addrs(mine), To: addrs(theirs)}, dropped, true},
		"the way back":         {Finding{Ports: TCP(6443), From: addrs(theirs), To: addrs(mine)}, dropped, true},
		"from another machine": {Finding{Ports: TCP(6443), From: addrs(other), To: addrs(theirs)}, dropped, false},
		"a port that is alike": {Finding{Ports: TCP(443)}, dropped, false},
		"another protocol":     {Finding{Ports: Ports{"udp", 6443, 6443}}, dropped, false},
		"no lost packet":       {Finding{Ports: TCP(6443)}, reason.Blocked("refused", "%s", dropped.Summary), false},
	} {
		test.finding.Cause = *reason.Blocked("cloud-rule", "a rule is missing")
		got := Offer{Findings: []Finding{test.finding}}.Explain(request, test.probe)
		if explained := got.Code == test.finding.Cause.Code; explained != test.explains || !explained && got != test.probe {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestAHookThatFailsEarlyTakesBackNoFlow(t *testing.T) {
	at := addrs("10.0.0.1", "10.0.0.2")
	api, etcd, moved := Flow{Purpose: API, Addr: at[0]}, Flow{Purpose: EtcdClients, Addr: at[0]}, Flow{Purpose: API, Addr: at[1]}
	for _, test := range []struct{ now, want []Flow }{
		{nil, []Flow{api, etcd}},
		{[]Flow{etcd, api}, []Flow{api, etcd}},
		{[]Flow{moved}, []Flow{etcd, moved}},
	} {
		if got := filledIn(test.now, []Flow{api, etcd}); !slices.Equal(got, test.want) {
			t.Errorf("with %v: got %v, want %v", test.now, got, test.want)
		}
	}
}

func TestARequestNamesMachinesAndPorts(t *testing.T) {
	at := addrs("10.0.0.1", "127.0.0.1", "fd00::1")
	listen := func(addr netip.Addr, ports Ports) Request {
		return Request{Listens: []Flow{{Addr: addr, Ports: ports}}}
	}
	if err := listen(at[0], TCP(6443)).Validate(); err != nil {
		t.Error(err)
	}
	for _, bad := range []Request{
		listen(at[1], TCP(6443)), listen(at[2], TCP(6443)), listen(at[0], Ports{"udp", 0, 0}), listen(at[0], Ports{"tcp", 2, 1}), listen(at[0], Ports{"sctp", 1, 1}),
		{Node: NodeAddress{Name: "one", Addr: at[0]}},
	} {
		if bad.Validate() == nil {
			t.Errorf("%+v is valid", bad)
		}
	}
}
