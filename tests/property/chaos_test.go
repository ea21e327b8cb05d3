package property

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"

	"leadline/lib/charm/unit/unittest"
	"leadline/lib/controlplane"
	"leadline/lib/etcd/etcdunit"
	"leadline/lib/juju/jujutest"
	"leadline/lib/node"
)

const (
	// moves is the most that a seed makes before it lets the model settle.
	moves     = 120
	mostUnits = 4
	// longestHook is about the most steps that a hook takes.
	longestHook = 45
)

// chaos is a seed at play: Juju, the operator and bad luck, in any order that is legal.
type chaos struct {
	*world
	*rand.Rand
	// target gets most of the trouble.
	target *application
	// edition numbers the changes of options, and wanted is each application's latest.
	edition   int
	wanted    map[*application]string
	addresses byte
}

func pick[T any](c *chaos, items []T) T { return items[c.IntN(len(items))] }

func TestSeeds(t *testing.T) { playSeeds(t, 0, 7) }

// playSeeds plays each seed as a subtest with its number for a name.
func playSeeds(t *testing.T, first, end uint64) {
	for seed := first; seed < end; seed++ {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			t.Parallel()
			play(t, seed)
		})
	}
}

func play(t *testing.T, seed uint64) {
	// Of seven seeds, three have no cloud, and four have one. Each application is the target in turn.
	w := newWorld(t, seed%7 >= 3)
	c := &chaos{world: w, Rand: rand.New(rand.NewPCG(seed, 1)), target: w.applications[[]int{0, 1, 2, 3, 0, 1, 2}[seed%7]], wanted: map[*application]string{}}
	w.Shuffle(seed)
	for _, a := range w.applications {
		w.addUnit(a)
		for len(w.staying(a)) < 3 && c.pickApplication() == a {
			w.addUnit(a)
		}
	}
	for more := true; more; {
		more = c.IntN(8) > 0 && w.integrate()
	}
	// Once while the cluster is born, and once while it runs.
	for range 2 {
		for range c.IntN(moves) {
			c.move()
		}
		if c.IntN(2) == 0 {
			w.tell("the model settles with the faults %v", w.faults)
			w.Settle()
			// No hook tells a leader that another unit has fallen ill.
			for _, u := range w.Units() {
				u.Queue("update-status")
			}
			w.Settle()
			w.wantRest()
		}
		w.tell("all is mended")
		w.converge()
		c.wantOptions()
	}
	c.endureSome()
	w.wantNoLeak()
}

func (c *chaos) pickApplication() *application {
	return pick(c, append(slices.Repeat([]*application{c.target}, len(c.applications)), c.applications...))
}

func (c *chaos) move() {
	a := c.pickApplication()
	u := pick(c, c.staying(a))
	switch dice := c.IntN(100); {
	case dice < 73:
		c.runHook()
	case dice < 75:
		c.integrate()
	case dice < 80:
		u.Queue(pick(c, []string{"update-status", "config-changed", "upgrade-charm"}))
	case dice < 85:
		c.elect(a, u)
	case dice < 90:
		c.strike(a, u)
	case dice < 92 && len(c.staying(a)) < mostUnits:
		c.tell("%s is added", c.addUnit(a).Name)
	case dice < 94:
		c.remove(a, u)
	case dice < 97:
		c.configure(a)
	case dice < 99:
		c.addresses++
		c.tell("%s gets a new address", u.Name)
		u.Machine.Addresses[0].Addr = netip.AddrFrom4([4]byte{10, 78, 0, c.addresses})
		u.Queue("config-changed")
	case (a == c.etcd || a == c.masters) && u.Verdict().Status.State != "":
		c.tell("%s rotates the certificates", u.Name)
		c.wantEnd(u.Act("rotate-certificates", nil))
	}
}

func (c *chaos) elect(a *application, u *unittest.Unit) {
	c.tell("%s becomes the leader", u.Name)
	if deposed := a.Leader(); deposed != u.Unit && !deposed.Dying() {
		deposed.Queue("leader-settings-changed")
	}
	a.Elect(u.Unit)
}

// runHook runs a hook that is due, or one that an agent might ask for, and kills one in four.
func (c *chaos) runHook() {
	units := c.Units()
	if busy := slices.DeleteFunc(c.Units(), func(u *unittest.Unit) bool { return len(u.Due()) == 0 }); len(busy) > 0 && c.IntN(4) > 0 {
		units = busy
	}
	u := pick(c, units)
	switch c.IntN(12) {
	case 0:
		u.KillNext(jujutest.Kill{BetweenCommits: true})
	case 1, 2:
		u.KillNext(jujutest.Kill{After: 1 + c.IntN(longestHook)})
	}
	if len(u.Due()) > 0 && c.IntN(8) > 0 {
		run, _ := u.Step()
		c.wantEnd(run)
	} else if runs(u, string(u.Paths.Role)+"-agent") || c.alarms[u.Name] {
		c.wantEnd(u.Wake())
	}
	u.KillNext(jujutest.Kill{})
}

func (c *chaos) wantEnd(run jujutest.Run) {
	if run.Killed() {
		c.tell("    its commit is lost, after %v", run.Writes)
	} else if run.Err != nil {
		c.t.Errorf("%v", run)
	}
	if c.t.Failed() {
		c.t.FailNow()
	}
}

// strike gives a unit a fault, or takes it away.
func (c *chaos) strike(a *application, u *unittest.Unit) {
	wrong := pick(c, faultsOf(u.Paths.Role))
	switch {
	case c.faults[u.Name] != "":
		c.tell("%s is rid of %s", u.Name, c.faults[u.Name])
		delete(c.faults, u.Name)
	case a == c.etcd && c.shrinking():
	default:
		c.tell("%s has %s", u.Name, wrong)
		c.faults[u.Name] = wrong
	}
}

func (c *chaos) shrinking() bool { return len(c.staying(c.etcd)) < len(c.etcd.Units()) }

// remove takes a unit away, by force or not, unless that would cost etcd its quorum or its data.
func (c *chaos) remove(a *application, u *unittest.Unit) {
	force, voters := c.IntN(2) == 0, len(c.raft.list.Voters())
	if len(c.staying(a)) == 1 {
		return
	}
	if a == c.etcd {
		if c.shrinking() || !c.raft.whole() || voters == 1 || force && voters == 2 {
			return
		}
		force = force || voters == 0
		delete(c.faults, u.Name)
	}
	c.tell("%s is removed, by force: %t", u.Name, force)
	if force {
		u.Vanish()
	} else {
		u.Remove()
	}
}

// optionOf returns an option of an application, and the program that it restarts.
func (w *world) optionOf(a *application) (option, program string) {
	switch a {
	case w.etcd:
		return "etcd-extra-args", etcdunit.Service
	case w.masters:
		return "api-extra-args", controlplane.APIServer
	case w.workers:
		return "kubelet-extra-args", node.Kubelet
	}
	return "controller-image", ""
}

func (c *chaos) configure(a *application) {
	c.edition++
	option, _ := c.optionOf(a)
	c.wanted[a] = "edition-" + strconv.Itoa(c.edition)
	values := jujutest.Values{option: c.wanted[a]}
	if a == c.masters || a == c.workers {
		values["labels"] = c.wanted[a] + "="
	}
	c.tell("%s gets %v", a.Name, values)
	a.Configure(values)
}

// wantOptions holds that the last options, and no earlier ones, are in force.
func (c *chaos) wantOptions() {
	nodes := c.api.nodes()
	for a, edition := range c.wanted {
		if a == c.integrators {
			if image := c.cloudController().Image; image != edition {
				c.t.Errorf("the cloud controller has the image %s, want %s", image, edition)
			}
			continue
		}
		_, program := c.optionOf(a)
		for _, u := range c.staying(a) {
			if process, _ := u.Daemon.Process(program); !slices.Contains(process.Command, "--"+edition) {
				c.t.Errorf("%s runs %s without --%s", u.Name, program, edition)
			}
			var labels []string
			for label := range nodes[u.Name].Labels {
				if strings.HasPrefix(label, "edition-") {
					labels = append(labels, label)
				}
			}
			if a != c.etcd && !slices.Equal(labels, []string{edition}) {
				c.t.Errorf("the Node of %s has the labels %v, want %s", u.Name, labels, edition)
			}
		}
	}
}
