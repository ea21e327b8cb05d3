package property

import (
	"testing"

	"leadline/lib/juju"
	"leadline/lib/machine/probe"
)

func TestARestartReadsAsOneUntilTheServerSaysThatItListens(t *testing.T) {
	t.Parallel()
	w := running(t, 1, 1, 1, 0)
	master, worker := w.staying(w.masters)[0], w.staying(w.workers)[0]
	refused := func(probe.Target) probe.Observation { return probe.Observation{Outcome: probe.Refused} }

	worker.Agent.Sees = refused
	worker.Wake()
	worker.WantStatus(juju.Waiting, "the API server on kubernetes-master/0 is restarting")
	w.Settle()
	worker.WantStatus(juju.Blocked, "is refused, though it listens")

	master.Agent.Sees = refused
	master.Wake()
	master.WantStatus(juju.Waiting, "etcd on etcd/0 is restarting")
}
