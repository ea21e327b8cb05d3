//go:build scenario

package scenarios

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"leadline/lib/base/disk"
	"leadline/lib/kube"
	"leadline/tests/lab"
)

// agentUse is what a node's agent and its children have taken.
type agentUse struct {
	// megabytes is anonymous memory.
	megabytes, cpuSeconds float64
	// traffic is the bytes of each of their own connections to the API. Those that they relay go to another address.
	traffic map[string]float64
}

var socketCounts = regexp.MustCompile(`(127\.0\.0\.1:\d+) .*pid=(\d+),.* bytes_sent:(\d+) .* bytes_received:(\d+)`)

func (c *cluster) agentUse(role string, machine lab.ID) agentUse {
	c.t.Helper()
	const ticksPerSecond, kB = 100, 1e3
	lines := strings.Split(c.on(machine, fmt.Sprintf(`agent=$(pgrep -of '^/var/lib/leadline/%s/bin/leadline-agent')
		pids="$agent $(pgrep -P $agent -f '^leadline-agent')"
		echo $pids
		for pid in $pids; do awk '/RssAnon/ {printf "%%d ", $2}' /proc/$pid/status; awk '{printf "%%d ", $14 + $15 + $16 + $17}' /proc/$pid/stat; done
		echo
		ss --tcp --info --processes --numeric --oneline 'dst 127.0.0.1:6443 or dst 127.0.0.1:6444'`, role)), "\n")
	use := agentUse{traffic: map[string]float64{}}
	for values := c.numbersIn(lines[1]); len(values) > 0; values = values[2:] {
		use.megabytes, use.cpuSeconds = use.megabytes+values[0]/kB, use.cpuSeconds+values[1]/ticksPerSecond
	}
	for _, line := range lines[2:] {
		if found := socketCounts.FindStringSubmatch(line); found != nil && strings.Contains(" "+lines[0]+" ", " "+found[2]+" ") {
			bytes := c.numbersIn(found[3] + " " + found[4])
			use.traffic[found[1]] = bytes[0] + bytes[1]
		}
	}
	if len(use.traffic) == 0 {
		c.t.Fatalf("the %s's agent has no connection to the API:\n%s", role, strings.Join(lines, "\n"))
	}
	return use
}

// weighAgents reports what both agents take while all units stay active, under names that begin with the case's.
func weighAgents(b *testing.B, c *cluster, name string) {
	// The period holds a whole number of most of the agents' rounds.
	const samples, interval = 4, 10 * time.Second
	machines := map[string]lab.ID{"master": 0, "worker": 1}
	c.waitFor("all units active", settleLimit, active())
	first, last, megabytes, began := map[string]agentUse{}, map[string]agentUse{}, map[string]float64{}, time.Now()
	for role, machine := range machines {
		first[role] = c.agentUse(role, machine)
	}
	for range samples {
		c.holds(interval, active())
		for role, machine := range machines {
			last[role] = c.agentUse(role, machine)
			megabytes[role] += last[role].megabytes / samples
		}
	}
	seconds := time.Since(began).Seconds()
	for role := range machines {
		var bytes float64
		for socket, count := range last[role].traffic {
			bytes += count - first[role].traffic[socket]
		}
		reportAs(b, megabytes[role], name, role, "MB")
		reportAs(b, bytes/1e3/seconds, name, role, "kB/s")
		reportAs(b, 100*(last[role].cpuSeconds-first[role].cpuSeconds)/seconds, name, role, "%core")
	}
}

// reportAs logs a figure too, so that a run which fails later has not lost it.
func reportAs(b *testing.B, value float64, name ...string) {
	b.Logf("%7.1f %s", value, strings.Join(name, "-"))
	b.ReportMetric(value, strings.Join(name, "-"))
}

// weighHook reports the median time and processor time of the master's update-status, which looks at every Node.
func weighHook(b *testing.B, c *cluster, name string) {
	const script = `export JUJU_DISPATCH_PATH=hooks/update-status TIMEFORMAT='%R %U %S'
		for _ in 1 2 3 4 5; do { time ./dispatch 2>/dev/null; } 2>&1; done`
	var wall, cpu []float64
	for times := c.numbersIn(c.exec("juju", "exec", "--unit", master, "--", script)); len(times) > 0; times = times[3:] {
		wall, cpu = append(wall, times[0]), append(cpu, times[1]+times[2])
	}
	reportAs(b, 1000*median(wall), name, "hook-ms")
	reportAs(b, 1000*median(cpu), name, "hook-cpu-ms")
}

// BenchmarkSize weighs the agents of the core bundle among 1,000 false Nodes, without pods on those and with 10,000.
// The narrow policy admits a real pod of the other node to the worker's, by a label in any namespace. The wide one admits all pods.
func BenchmarkSize(b *testing.B) {
	for b.Loop() {
		overlay := filepath.Join(b.TempDir(), "range.yaml")
		c := fresh(b, 2)
		c.must(os.WriteFile(overlay, []byte("applications: {kubernetes-master: {options: {pod-cidr: "+crowdRange+"}}}"), disk.Private))
		c.deploy("kubernetes-core", "--overlay", overlay)
		c.waitActive()
		server := "http://" + c.servePod("server", c.nodeOn(1)) + ":8080"
		c.servePod("friend", c.nodeOn(0))
		c.servePod("stranger", c.nodeOn(0))
		admits := func(stranger bool) {
			c.eventually(fmt.Sprint("the friend admitted, and the stranger: ", stranger), settleLimit, func() error {
				_, friendErr := c.tryKubectl("exec", "friend", "--", "/smoke", "get", server)
				if _, err := c.tryKubectl("exec", "stranger", "--", "/smoke", "get", server); stranger || friendErr != nil {
					return errors.Join(friendErr, err)
				} else if err == nil {
					return errors.New("the stranger is admitted")
				}
				return nil
			})
		}
		admit := func(pods string) {
			c.apply(`{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: server},
				spec: {podSelector: {matchLabels: {app: server}}, ingress: [{from: [{namespaceSelector: {}, podSelector: ` + pods + `}]}]}}`)
		}
		weigh := func(size string) {
			admits(true)
			weighAgents(b, c, size)
			weighHook(b, c, size)
			admit("{matchLabels: {app: friend}}")
			admits(false)
			weighAgents(b, c, size+"-narrow")
		}
		weighHook(b, c, "alone")

		others := newCrowd(c)
		others.addNodes()
		c.eventually("a route to each Node", unhurried, func() error {
			if routes := c.numbers(1, "ip route show dev flannel.1 | wc -l")[0]; routes != crowdNodes+1 {
				return fmt.Errorf("the worker has %.0f", routes)
			}
			return nil
		})
		weigh("0")
		c.kubectl("delete", "networkpolicy", "server")
		others.addPods()
		weigh("10k")
		admit("{}")
		c.eventually("all pods in the directory", settleLimit, func() error {
			list, err := others.api.CoreV1().ConfigMaps(kube.DirectoryNamespace).List(b.Context(), metav1.ListOptions{Limit: 1})
			if err == nil && (list.RemainingItemCount == nil || *list.RemainingItemCount < crowdPods) {
				err = errors.New("some are missing")
			}
			return err
		})
		admits(true)
		weighAgents(b, c, "10k-wide")
	}
}
