//go:build scenario && soak

package scenarios

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"leadline/cmd/juju-leadline/model"
	"leadline/tests/lab"
	"leadline/tests/oracle"
	"leadline/tests/saboteur"
)

// arena is one cluster under sabotage. Its seeds run side by side, so they
// return errors, and share one watch on the model.
type arena struct {
	user
	api   kubernetes.Interface
	model *model.Client
	tally *tally
	// all has the master first. Of the workers, one is no victim, and holds the pods that serve the whole cluster.
	all, victims []kubeNode
	latest       atomic.Pointer[model.Status]
}

func newArena(c *cluster, outsideURL string, total *tally) *arena {
	c.t.Helper()
	a := &arena{api: c.clientset(), tally: total, all: c.nodes()}
	workers := slices.SortedFunc(slices.Values(a.all[1:]), func(a, b kubeNode) int { return int(a.machine - b.machine) })
	if len(workers) < 2 {
		c.t.Fatal("the saboteur needs a worker to damage, and one to spare")
	}
	a.victims = workers[1:min(len(workers), 1+*workersFlag)]
	c.clearOfSharedPods(a.victims)
	a.user = user{c, c.installOracle(outsideURL)}
	c.waitActive()
	a.works(a.victims[0], unhurried, oracle.All()...)
	a.latest.Store(new(c.status()))
	a.model = c.client
	return a
}

// clearOfSharedPods moves DNS and its like away, or one worker's damage would fail the others' oracles.
func (c *cluster) clearOfSharedPods(nodes []kubeNode) {
	c.t.Helper()
	var names []string
	for _, node := range nodes {
		names = append(names, node.name)
	}
	c.kubectl(append([]string{"cordon"}, names...)...)
	for _, name := range names {
		c.kubectl("delete", "pods", "--all-namespaces", "--field-selector",
			fmt.Sprintf("spec.nodeName=%s,metadata.namespace!=%s,metadata.namespace!=%s", name, oracle.Namespace, probeNamespace))
	}
	c.kubectl("--namespace=kube-system", "rollout", "status", "deployment", "--timeout=2m")
	c.kubectl(append([]string{"uncordon"}, names...)...)
}

func (a *arena) watch(ctx context.Context) {
	for tick := time.Tick(time.Second); ctx.Err() == nil; <-tick {
		if status, err := a.model.Status(ctx); err == nil {
			a.latest.Store(&status)
		}
	}
}

func (a *arena) shell(on kubeNode) func(context.Context, string) (string, error) {
	return func(ctx context.Context, script string) (string, error) {
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		cmd, err := a.lab.Shell(ctx, on.machine, script)
		if err != nil {
			return "", err
		}
		return capture(cmd, "on "+on.name)
	}
}

// bout is one seed: where it strikes, and whose word counts.
type bout struct {
	*arena
	target target
	// on is the damaged machine, or for the API the Node that may be.
	on kubeNode
	// steps are the oracle's on each node.
	steps map[string][]oracle.Step
}

func (a *arena) newBout(seed int, worker kubeNode) *bout {
	b := &bout{arena: a, target: targetOf(seed), on: worker, steps: map[string][]oracle.Step{worker.name: oracle.OnNode()}}
	if b.target == aWorker {
		return b
	}
	for _, node := range a.all {
		b.steps[node.name] = []oracle.Step{oracle.PodToPod}
	}
	b.steps[worker.name] = oracle.All()
	if b.target == theLeader {
		b.on = a.all[0]
		b.steps[b.on.name] = oracle.OnNode()
	}
	return b
}

func (b *bout) kinds(ctx context.Context) ([]saboteur.Kind, error) {
	if b.target == theAPI {
		return saboteur.API{REST: b.oracle.REST, Node: b.on.name}.Kinds(), nil
	}
	controller, err := b.lab.Address(lab.Controller)
	if err != nil {
		return nil, err
	}
	machine := saboteur.Machine{Run: b.shell(b.on), Controller: controller.String()}
	nodes, err := b.api.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, node := range nodes.Items {
		if b.target == aWorker && node.Name != b.on.name && node.Name != b.all[0].name {
			subnet, _, _ := strings.Cut(node.Spec.PodCIDR, "/")
			machine.Strangers = append(machine.Strangers, subnet)
			for _, address := range node.Status.Addresses {
				machine.Strangers = append(machine.Strangers, address.Address)
			}
		}
	}
	return machine.Kinds(), nil
}

// ask runs the steps, and returns those that failed.
func (b *bout) ask(ctx context.Context, steps map[string][]oracle.Step) (failed map[string][]oracle.Step, err error) {
	type answer struct {
		node     string
		failures oracle.Failures
	}
	answers := make(chan answer)
	for node, steps := range steps {
		go func() { answers <- answer{node, b.oracle.Try(ctx, node, steps...)} }()
	}
	failed = map[string][]oracle.Step{}
	for range steps {
		got := <-answers
		if len(got.failures) == 0 {
			continue
		}
		failed[got.node], err = got.failures.Steps(), errors.Join(err, fmt.Errorf("%s: %w", got.node, got.failures.Err()))
		// The steps that needed the pod have not been tried.
		if got.failures[oracle.NewPod] != nil {
			failed[got.node] = steps[got.node]
		}
	}
	return failed, err
}

// units returns the units whose status counts: for a worker its own, and the master's while that names it.
func (b *bout) units() []model.Unit {
	return slices.DeleteFunc(b.latest.Load().Units(), func(unit model.Unit) bool {
		names := strings.Contains(unit.Message, b.on.name) || strings.Contains(unit.Message, b.on.unit)
		return b.target == aWorker && unit.Name != b.on.unit && (unit.Name != master || !names)
	})
}

func (b *bout) repairs(ctx context.Context) (int, error) {
	node := b.on.name
	if b.target != aWorker {
		node = ""
	}
	return repairsOf(ctx, b.api.CoreV1().Events(metav1.NamespaceDefault), node)
}

// calm requires active units, and a Node that takes pods.
func (b *bout) calm(ctx context.Context) error {
	for _, unit := range b.units() {
		if unit.State != model.Active {
			return errors.New(unit.String())
		}
	}
	node, err := b.api.CoreV1().Nodes().Get(ctx, b.on.name, metav1.GetOptions{})
	if err == nil && taintedBroken(node) {
		err = errors.New(b.on.name + " is tainted as broken")
	}
	return err
}

// awaitHealth gives the oracle until the limit. If it passes, the status may take longer, as after a repair that recurred.
func (b *bout) awaitHealth(ctx context.Context, limit time.Duration) error {
	tick := time.Tick(time.Second)
	deadline := time.Now().Add(limit)
	for left, err := b.ask(ctx, b.steps); err != nil; left, err = b.ask(ctx, left) {
		if <-tick; time.Now().After(deadline) {
			return err
		}
	}
	deadline = time.Now().Add(unhurried)
	for err := b.calm(ctx); err != nil; err = b.calm(ctx) {
		if <-tick; time.Now().After(deadline) {
			return err
		}
	}
	return nil
}

// mend undoes the damage, and then tries ever stronger remedies. It returns the last one that it needed.
func (b *bout) mend(ctx context.Context, undo saboteur.Undo) (needed string, err error) {
	var troubles error
	for _, remedy := range []struct {
		name  string
		apply func(context.Context) error
		limit time.Duration
	}{
		{"", undo, promised / 2},
		{"a restart of the programs and pods", func(ctx context.Context) error {
			_, err := b.shell(b.on)(ctx, "systemctl restart leadline")
			// The master's API is not back yet.
			for deadline, tick := time.Now().Add(promised), time.Tick(time.Second); time.Now().Before(deadline); <-tick {
				if b.oracle.ReplacePods(ctx, b.on.name) == nil {
					break
				}
			}
			return err
		}, promised},
		{"a reboot", func(ctx context.Context) error {
			address, err := b.lab.Address(b.on.machine)
			if err != nil {
				return err
			}
			return errors.Join(b.lab.PowerOff(ctx, b.on.machine), b.lab.PowerOn(ctx, b.on.machine, address))
		}, unhurried},
	} {
		if err := remedy.apply(ctx); err != nil {
			b.t.Logf("while mending %s: %v", b.on.name, err)
		}
		if troubles = b.awaitHealth(ctx, remedy.limit); troubles == nil {
			return remedy.name, nil
		}
		b.t.Logf("%s is not well after %s: %s", b.on.name, cmp.Or(remedy.name, "the damage was undone"), oneLine(troubles))
	}
	return "", troubles
}

// runSeed prints the seed's line, and reports whether the cluster has recovered from it.
func (a *arena) runSeed(ctx context.Context, seed int, worker kubeNode) bool {
	b, began := a.newBout(seed, worker), time.Now()
	before := b.units()
	repairs, err := b.repairs(ctx)
	var kinds []saboteur.Kind
	if err == nil {
		kinds, err = b.kinds(ctx)
	}
	var damage saboteur.Damage
	var undo saboteur.Undo
	if err == nil {
		damage, undo, err = saboteur.Strike(ctx, seed, kinds)
	}
	if err != nil {
		a.tally.add(seed, notCaused)
		a.t.Logf("seed %d | %s | %v", seed, notCaused, err)
		return b.awaitHealth(ctx, promised) == nil
	}

	v := b.judge(ctx, damage, before, repairs)
	mending := time.Now()
	needed, err := b.mend(ctx, undo)
	if v.class == harmless && needed == "" && err == nil {
		v = b.lookBack(ctx, v, began, repairs)
	}
	a.tally.add(seed, v.class)
	line := fmt.Sprintf("seed %d | %s %s: %.160s | %s | %.0f s, mended in %.0f s | %s | %s", seed, b.target, b.on.name, damage.Name,
		v.class, v.took.Seconds(), time.Since(mending).Seconds(), v.status, oneLine(v.failure))
	switch {
	case err != nil:
		line += " | NOT MENDED: " + oneLine(err)
	case needed != "":
		line += " | needed " + needed
	}
	fmt.Println(line)
	return err == nil
}

func oneLine(err error) string {
	if err == nil {
		return "works"
	}
	return fmt.Sprintf("%.400s", strings.ReplaceAll(err.Error(), "\n", "; "))
}
