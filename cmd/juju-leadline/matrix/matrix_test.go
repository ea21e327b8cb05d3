package matrix

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"leadline/lib/agent/agentapi"
)

func sample() Matrix {
	return New([]agentapi.Probe{
		{From: "master/0", To: "worker/10", Port: "10250/tcp", Result: "ok"},
		{From: "master/0", To: "worker/9", Port: "10250/tcp", Result: "ok"},
		{From: "master/0", To: "worker/9", Port: "10250/tcp", Result: "refused"},
		{From: "worker/10", To: "master/0", Port: "4789/udp", Result: "timeout"},
		{From: "worker/9", To: "master/0", Port: "4789/udp", Result: "ok"},
		{From: "master/0", To: "worker/9", Port: "4789/udp", Result: "ok"},
		{From: "master/0", To: "worker/10", Port: "4789/udp", Result: "ok"},
	})
}

func plain(text string, _ bool) string { return text }

func TestDrawInWords(t *testing.T) {
	const want = `4789/udp from \ to  master/0  worker/9  worker/10
master/0            -         ok        ok
worker/9            ok        -         -
worker/10           timeout   -         -

10250/tcp from \ to  worker/9  worker/10
master/0             refused   ok
`
	if diff := cmp.Diff(want, sample().Draw(80, plain)); diff != "" {
		t.Errorf("grids (-want +got):\n%s", diff)
	}
}

func TestOnlyAGridThatIsTooWideTurnsToMarks(t *testing.T) {
	const want = `4789/udp from \ to 1 2 3
master/0           - . .
worker/9           . - -
worker/10          X - -
. passes, X fails, - not probed; columns:
  master: 1=/0
  worker: 2=/9 3=/10

10250/tcp from \ to  worker/9  worker/10
master/0             refused   ok
`
	if diff := cmp.Diff(want, sample().Draw(40, plain)); diff != "" {
		t.Errorf("grids (-want +got):\n%s", diff)
	}
}

func TestPaintMovesNothing(t *testing.T) {
	painted := sample().Draw(80, func(text string, passed bool) string {
		if passed {
			return text
		}
		return "<" + text + ">"
	})
	if !strings.Contains(painted, "<timeout>") || strings.NewReplacer("<", "", ">", "").Replace(painted) != sample().Draw(80, plain) {
		t.Errorf("got:\n%s", painted)
	}
}

func TestAFailureOutweighsAPassOnTheSamePath(t *testing.T) {
	if m := sample(); len(m) != 6 || len(m.Failures()) != 2 {
		t.Errorf("got %d probes and failures %v, want 6 and 2", len(m), m.Failures())
	}
}
