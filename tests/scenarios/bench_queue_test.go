//go:build scenario

package scenarios

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"leadline/cmd/juju-leadline/model"
	"leadline/lib/base/disk"
	"leadline/lib/base/stored"
	"leadline/lib/interfaces/control"
	"leadline/lib/node/enrol"
	"leadline/tests/lab"
)

const (
	// joiners are added a batch at a time, since their machine runs one hook at once.
	joiners, batch = 100, 25

	mastersMachine, joinersMachine, emptyMachine lab.ID = 0, 2, 3

	// joinerChanged matches the hook about a stand-in's data, in hookLog.
	joinerChanged = "relation-changed.*unit: joiner/"

	joinerMetadata = "{name: joiner, summary: s, description: d, requires: {kube-control: {interface: leadline-control}}}"
	emptyMetadata  = "{name: empty, summary: s, description: d, provides: {kube-control: {interface: leadline-control}}}"
	// joinerScript publishes the option `member`, with a name and an address of the unit's own. No machine has that address.
	joinerScript = `case $JUJU_DISPATCH_PATH in *-relation-created | */config-changed)
	n=${JUJU_UNIT_NAME#*/}
	member=$(config-get member | sed "s/joiner-node/joiner-$n/g; s/10\.77\.0\.12\"/10.77.0.$((100 + n))\"/g")
	for relation in $(relation-ids kube-control); do relation-set -r $relation member="$member"; done
	status-set active
esac`
)

// BenchmarkJoinQueue lets 100 workers join at once, and cuts a real one off from the API meanwhile.
// The 100 are stand-ins: units on one machine that publish a real worker's data, and run no node.
// The floor is an empty charm that Juju tells of the same units. Each queue builds up behind a held
// hook lock and then runs alone, so the stand-ins' own hooks are in neither figure.
func BenchmarkJoinQueue(b *testing.B) {
	for b.Loop() {
		c := fresh(b, 4)
		c.deploy("kubernetes-core")
		c.juju("deploy", c.shellCharm(emptyMetadata, "exit"), "--base", "ubuntu@22.04", "--to", emptyMachine.String())
		c.waitFor("the cluster", settleLimit, active(master, worker0, "etcd/0"))
		asking, enrolled := c.joinersData()
		joiner := c.shellCharm(joinerMetadata, joinerScript)
		c.must(os.WriteFile(filepath.Join(joiner, "config.yaml"), []byte("options: {member: {type: string}}"), disk.Public))

		// With one unit related, the masters have said all that they will, and the others need no further hook.
		c.juju("deploy", joiner, "--base", "ubuntu@22.04", "--to", joinersMachine.String(), "--config", "member=@"+c.tempFile("asking", asking))
		c.juju("integrate", "joiner", "kubernetes-master")
		c.juju("integrate", "joiner", "empty")
		c.waitFor("the first stand-in", settleLimit, unitIs(master, model.Active, "1 of 2 workers ready"))
		c.awaitHooks(mastersMachine, master, joinerChanged, 1)
		c.awaitHooks(emptyMachine, "empty/0", joinerChanged, 1)

		c.holdHooks(mastersMachine, emptyMachine)
		for added := batch; added <= joiners; added += batch {
			c.juju("add-unit", "joiner", "-n", fmt.Sprint(batch), "--to", strings.Join(slices.Repeat([]string{joinersMachine.String()}, batch), ","))
			c.awaitHooks(joinersMachine, "joiner/*", "relation-joined", 2*(added+1))
		}
		c.awaitQuiet(joinersMachine)
		floor := c.runQueue(emptyMachine, "empty/0")
		faulted := time.Now()
		c.fault("api-port", 1)
		took := c.runQueue(mastersMachine, master)
		took += c.waitFor("all counted", unhurried, unitIs(master, model.Active, fmt.Sprintf("of %d workers", joiners+2)))
		c.waitFor("the fault in the summary", settleLimit, unitIs(master, model.Active, worker0+" is blocked"))
		b.ReportMetric(c.firstStatus(worker0, faulted, "6443/tcp").Seconds(), "s-to-worker-status")
		b.ReportMetric(c.firstStatus(master, faulted, worker0+" is blocked").Seconds(), "s-to-summary")
		b.ReportMetric(took.Seconds(), "s/joins")
		b.ReportMetric(floor.Seconds(), "s/joins-floor")
		c.heal()
		c.waitFor("the fault gone", unhurried, unitIs(master, model.Active, fmt.Sprintf("1 of %d workers ready; joiner/0 is waiting", joiners+2)))

		c.holdHooks(mastersMachine, emptyMachine)
		configured := c.countHooks(joinersMachine, "joiner/*", "config-changed")
		c.juju("config", "joiner", "member=@"+c.tempFile("enrolled", enrolled))
		c.awaitHooks(joinersMachine, "joiner/*", "config-changed", configured+joiners+1)
		floor += c.runQueue(emptyMachine, "empty/0")
		took += c.runQueue(mastersMachine, master)
		took += c.waitFor("all ready", unhurried, unitIs(master, model.Active, fmt.Sprintf("%d of %[1]d workers ready", joiners+2)))
		if nodes := strings.Count(c.kubectl("get", "nodes", "--output=name"), "joiner-"); nodes != joiners+1 {
			b.Errorf("%d stand-ins have a Node, want %d", nodes, joiners+1)
		}
		b.ReportMetric(took.Seconds(), "s/all")
		b.ReportMetric(floor.Seconds(), "s/all-floor")
		b.ReportMetric(took.Seconds()/floor.Seconds(), "floors")
		b.ReportMetric(1000*floor.Seconds()/(3*joiners), "ms/hook-floor")
	}
}

// joinersData returns the real worker's registration for joinerScript, as before its enrolment and after.
func (c *cluster) joinersData() (asking, enrolled string) {
	text := c.exec("juju", "exec", "--unit", worker0, "--", "relation-get -r $(relation-ids kube-control) member "+worker0)
	member, err := stored.Decode[control.Registration](worker0, []byte(text))
	c.must(err)
	encode := func() string {
		data, err := stored.Encode(member)
		c.must(err)
		return string(data)
	}
	member.Node, member.Cause, member.Since = "joiner-node", nil, time.Time{}
	enrolled = encode()
	member.Cause = enrol.Pending(member.Node)
	return encode(), enrolled
}

// Juju logs each hook as it gives back the machine's lock. Reading that costs the controller nothing, unlike a status of 100 units.
const hookLog = "/var/log/juju/machine-lock.log"

// hookCounter is the command that counts the hooks of one kind that some units have run.
func hookCounter(units, kind string) string {
	return fmt.Sprintf("grep -c 'unit-%s: .*run %s' %s", strings.NewReplacer("/", "-", "*", ".*").Replace(units), kind, hookLog)
}

func (c *cluster) countHooks(machine lab.ID, units, kind string) int {
	return int(c.numbers(machine, hookCounter(units, kind))[0])
}

func (c *cluster) awaitHooks(machine lab.ID, units, kind string, total int) {
	c.t.Helper()
	began := time.Now()
	c.on(machine, fmt.Sprintf("until [ $(%s) -ge %d ]; do sleep 0.2; done", hookCounter(units, kind), total))
	c.logTook(began, fmt.Sprintf("%d %s hooks of %s", total, kind, units))
}

// awaitQuiet waits until a machine has ended no hook for two seconds.
func (c *cluster) awaitQuiet(machine lab.ID) {
	c.on(machine, fmt.Sprintf(`while [ -n "$(find %s -newermt '2 seconds ago')" ]; do sleep 0.2; done`, hookLog))
}

// holdHooks takes each machine's hook lock until runQueue.
func (c *cluster) holdHooks(machines ...lab.ID) {
	for _, machine := range machines {
		c.on(machine, `rm -f /run/hooks-held /run/hooks-go; mkfifo /run/hooks-go
			systemd-run --quiet juju-exec --no-context 'touch /run/hooks-held; cat /run/hooks-go'
			until [ -e /run/hooks-held ]; do sleep 0.1; done`)
	}
}

// runQueue gives the lock back, and returns how long a unit takes to hear of a change in each stand-in's data.
func (c *cluster) runQueue(machine lab.ID, unit string) time.Duration {
	before := c.countHooks(machine, unit, joinerChanged)
	began := time.Now()
	c.on(machine, ": >/run/hooks-go")
	c.awaitHooks(machine, unit, joinerChanged, before+joiners)
	return time.Since(began)
}

// firstStatus returns how long after a moment a unit's status first had this text, by Juju's own history.
func (c *cluster) firstStatus(unit string, after time.Time, text string) time.Duration {
	var history []struct {
		Message string    `json:"message"`
		Since   time.Time `json:"since"`
	}
	c.must(json.Unmarshal([]byte(c.exec("juju", "show-status-log", unit, "--type=workload", "-n", "10000", "--format=json")), &history))
	for _, status := range history {
		if status.Since.After(after) && strings.Contains(status.Message, text) {
			c.t.Logf("%5.1f s: %s says %s", status.Since.Sub(after).Seconds(), unit, status.Message)
			return status.Since.Sub(after)
		}
	}
	c.t.Fatalf("the history of %s has no %q", unit, text)
	return 0
}
