package property

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"leadline/lib/base/pki"
	"leadline/lib/interfaces/control"
	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
	"leadline/lib/machine/podnet"
	"leadline/lib/node/enrol"
	"leadline/lib/node/mesh"
)

func TestANewWorkerCostsTheSameAmongMany(t *testing.T) {
	t.Parallel()
	few, many := grow(t, 10), grow(t, 60)
	if few.counts != many.counts || many.WorkersRead != 1 || many.HooksElsewhere != 0 {
		t.Errorf("among 10 workers it costs %+v, and among 60 %+v", few.counts, many.counts)
	}
}

func BenchmarkNewWorker(b *testing.B) {
	for _, workers := range []int{10, 100, 1000} {
		b.Run(strconv.Itoa(workers), func(b *testing.B) {
			for b.Loop() {
				cost := grow(b, workers)
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(float64(cost.Time.Milliseconds())/float64(cost.Hooks), "ms/hook")
				b.ReportMetric(float64(cost.Commands)/float64(cost.Hooks), "commands/hook")
				b.ReportMetric(float64(cost.Sweep.Milliseconds()), "ms/update-status")
				b.ReportMetric(float64(cost.WorkersRead), "workers-read")
				b.ReportMetric(float64(cost.RelationBytes)/1e3, "relation-kB")
				b.ReportMetric(float64(cost.Partners), "partners")
			}
		})
	}
}

// counts are the part of a new worker's cost that must not depend on the cluster's size.
type counts struct {
	// Hooks, Commands and Listed, the objects that it lists from the API, are the leading master's.
	Hooks, Commands, Listed int
	// WorkersRead is how many workers' data it asks Juju for.
	WorkersRead int
	// HooksElsewhere are those that fall due on the other workers.
	HooksElsewhere int
}

// workerCost is what one more worker costs a cluster.
type workerCost struct {
	counts
	// Time is that of the master's hooks, and Sweep that of an update-status afterwards.
	Time, Sweep time.Duration
	// RelationBytes is all the data on the relation.
	RelationBytes int
	// Partners is the most that any node probes in a round.
	Partners int
}

// scriptedWorkers is an application of workers that run no hooks: the test writes their data.
type scriptedWorkers struct {
	*jujutest.Application
	relation *jujutest.Relation
	request  pki.PEM
}

func (c scriptedWorkers) publish(u *jujutest.Unit, enrolled bool) {
	addr := u.Machine.Addresses[0].Addr
	member := control.Registration{Node: "machine-" + u.Machine.ID, Addr: addr, Overlay: addr, Request: c.request, Version: "1.34.3"}
	member.Images = []string{"coredns:test", "pause:test", "smoke:test", "volume:test"}
	if !enrolled {
		member.Cause = enrol.Pending(member.Node)
	}
	jujutest.Put(c.relation, u.Name, control.RegistrationKey, member)
}

// grow adds a worker to a cluster that has so many already.
func grow(t testing.TB, workers int) workerCost {
	w := running(t, 1, 2, 1, 0)
	master := w.Unit(w.masters.Leader().Name)
	c := scriptedWorkers{Application: w.Model.Model.Deploy("scripted", w.workers.Charm, nil), request: must(pki.EnsureRequest(t.TempDir() + "/key"))}
	c.relation = w.Integrate(w.masters.Application, c.Application)
	for range workers {
		c.publish(c.AddUnit(), true)
	}
	w.Skip()
	master.Queue("update-status")
	w.Settle()

	var cost workerCost
	read, listed, newcomer := map[string]bool{}, w.api.listed, c.AddUnit()
	for _, enrolled := range []bool{false, true} {
		for ran := true; ran; {
			_, ran = newcomer.Step()
		}
		c.publish(newcomer, enrolled)
		for len(master.Due()) > 0 {
			began := time.Now()
			run, _ := master.Step()
			cost.Time, cost.Hooks, cost.Commands = cost.Time+time.Since(began), cost.Hooks+1, cost.Commands+len(run.Commands)
			for _, command := range run.Commands {
				for _, arg := range command.Args {
					if strings.HasPrefix(arg, c.Name+"/") {
						read[arg] = true
					}
				}
			}
		}
	}
	cost.WorkersRead, cost.Listed = len(read), w.api.listed-listed
	if _, registered := w.api.nodes()[newcomer.Name]; !registered {
		t.Fatalf("%s has no Node", newcomer.Name)
	}
	began := time.Now()
	master.Fire("update-status")
	cost.Sweep = time.Since(began)
	master.WantStatus(juju.Active, "workers ready")

	owners := []string{w.masters.Name, string(master.Name)}
	for _, u := range c.Units() {
		cost.HooksElsewhere += len(u.Due())
		owners = append(owners, string(u.Name))
	}
	for _, owner := range owners {
		for key, value := range c.relation.Data(owner) {
			cost.RelationBytes += len(key) + len(value)
		}
	}
	cost.Partners = w.mostPartners()
	return cost
}

// mostPartners plays a round of the mesh with the cluster's Nodes, as if all had started.
func (w *world) mostPartners() (most int) {
	var nodes []mesh.Peer
	for _, registered := range w.api.nodes() {
		node := mesh.NodeOf(&registered, podnet.Network{})
		node.Started, node.Lease = true, podnet.Lease{Addr: node.Addr, Subnet: netip.PrefixFrom(node.Addr, node.Addr.BitLen())}
		nodes = append(nodes, node)
	}
	slices.SortFunc(nodes, func(a, b mesh.Peer) int { return strings.Compare(a.Name, b.Name) })
	for _, node := range nodes {
		most = max(most, len(mesh.Choose(node.Name, nodes, 0)))
	}
	return most
}
