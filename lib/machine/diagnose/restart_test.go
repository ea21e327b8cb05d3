package diagnose_test

import (
	"testing"

	"leadline/lib/base/reason"
	"leadline/lib/machine/diagnose"
	"leadline/lib/machine/firewall"
	"leadline/lib/machine/probe"
)

func TestOnlyAnUnansweredRefusalIsARestart(t *testing.T) {
	refused := probe.Observation{Outcome: probe.Refused}
	for name, test := range map[string]struct {
		path diagnose.Path
		want reason.Code
	}{
		"no word from the peer":    {diagnose.Path{Seen: refused}, diagnose.CodeRestarting},
		"the peer says it listens": {diagnose.Path{Seen: refused, PeerAlive: true}, diagnose.CodePortRefused},
		"another charm's":          {diagnose.Path{Seen: refused, PeerMute: true}, diagnose.CodePortRefused},
		"a rule here":              {diagnose.Path{Seen: refused, Local: firewall.Verdict{Blocks: true, Sure: true}}, diagnose.CodeHostFirewall},
		"silence":                  {diagnose.Path{Seen: probe.Observation{Outcome: probe.Timeout}}, diagnose.CodePeerDown},
	} {
		if got := reason.Of(diagnose.Restarting(test.path.Cause(), "etcd", test.path)); got.Code != test.want {
			t.Errorf("%s: got %#v, want %s", name, got, test.want)
		}
	}
}

func TestARestartNamesItsServerAndStaysANote(t *testing.T) {
	well := diagnose.Path{Target: probe.Target{Unit: "etcd/0"}, Seen: probe.Observation{Outcome: probe.OK}}
	away := diagnose.Path{Target: probe.Target{Unit: "etcd/1"}, Seen: probe.Observation{Outcome: probe.Refused}}
	got := reason.Of(diagnose.Restarting(away.Cause().At(reason.LevelNote), "etcd", well, away))
	if got.Level != reason.LevelNote || got.Line() != "etcd on etcd/1 is restarting, or has stopped" {
		t.Errorf("got %#v", got)
	}
	if err := diagnose.Restarting(nil, "etcd", well); err != nil {
		t.Errorf("got %v of a path that works", err)
	}
}
