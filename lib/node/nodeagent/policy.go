package nodeagent

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"time"

	networkingv1 "k8s.io/api/networking/v1"

	"leadline/lib/agent"
	"leadline/lib/agent/agentapi"
	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
	"leadline/lib/base/loop"
	"leadline/lib/base/stored"
	"leadline/lib/kube"
	"leadline/lib/machine/firewall"
	"leadline/lib/node/netpolicy"
)

// policyJob is that of the process that policyWatch starts.
const policyJob agentapi.Job = "policy"

func runPolicyJob(ctx context.Context, paths layout.Paths) error {
	plan, _, err := stored.Load[agentapi.Plan](agentapi.PlanFile(paths))
	if err != nil {
		return err
	}
	return netpolicy.Enforce(ctx, paths, plan.Policy, os.Stdout)
}

// policyWatch runs the policy engine for as long as a policy exists, so that a
// cluster with none pays nothing for it.
type policyWatch struct {
	paths  layout.Paths
	exists loop.Guarded[bool]
	// tried is set once the engine has passed or failed, or was found to have no work.
	tried   loop.Guarded[bool]
	failure loop.Guarded[string]
	// due has the gate brought up to date.
	due chan struct{}
}

// enforcePolicies keeps what was found under the last plan, since its rules stay in the kernel.
func (n *nodeAgent) enforcePolicies(policy agentapi.Policy) agent.Work {
	w := &n.policy
	return agent.Work{
		Run: n.withAPI(func(ctx context.Context) { w.run(ctx, policy) }),
		Report: func(report *agentapi.Report) {
			report.Policy = agentapi.PolicyReport{Pending: !w.tried.Get(), Exists: w.exists.Get(), Failure: w.failure.Get()}
		},
	}
}

// conclude records what keeps policies from being enforced, or "".
func (w *policyWatch) conclude(failure string) {
	if failure != w.failure.Get() {
		w.failure.Set(failure)
		loop.Nudge(w.due)
	}
	w.tried.Set(true)
}

func (w *policyWatch) run(ctx context.Context, policy agentapi.Policy) {
	client, err := kube.Open(policy.Kubeconfig, 0, nil)
	if err != nil {
		w.conclude(err.Error())
		return
	}
	policies, err := kube.Follow(ctx, client.NetworkingV1().NetworkPolicies(""), kube.Selection[*networkingv1.NetworkPolicy]{Changed: w.due})
	if err != nil {
		return // Until the API has answered, the rules in the kernel stay as they are.
	}
	var engine loop.Task
	defer engine.Stop()
	loop.RepeatOr(ctx, w.due, func() time.Duration {
		w.keepGate(policy, policies.All())
		w.exists.Set(len(policies.All()) > 0)
		switch wanted := w.exists.Get() && policy.Enforce; {
		case wanted && !engine.Started():
			engine.Replace(ctx, func(ctx context.Context) {
				var loops sync.WaitGroup
				loops.Go(func() { loop.Repeat(ctx, func() time.Duration { w.runEngine(ctx); return loop.Calm }) })
				if admin := adminClient(w.paths); admin != nil {
					netpolicy.Publish(ctx, admin, policy.Node)
				}
				loops.Wait()
			})
		case !wanted && (engine.Started() || !w.tried.Get() || disk.Exists(w.mark())):
			engine.Stop()
			engine = loop.Task{}
			w.conclude("")
			if err := w.lift(ctx); err != nil {
				slog.Warn("cannot remove the rules of network policies", "error", err)
			}
		}
		return loop.Calm
	})
}

// keepGate has the new pods of each namespace with a policy wait for their rules.
func (w *policyWatch) keepGate(plan agentapi.Policy, policies []*networkingv1.NetworkPolicy) {
	guard := netpolicy.Guard{Failure: w.failure.Get()}
	if plan.Enforce && (guard.Failure == "" || !plan.Optional) {
		for _, policy := range policies {
			guard.Namespaces = append(guard.Namespaces, policy.Namespace)
		}
	}
	slices.Sort(guard.Namespaces)
	guard.Namespaces = slices.Compact(guard.Namespaces)
	if err := (netpolicy.Gate{Root: w.paths.Root}).Set(guard); err != nil {
		slog.Warn("cannot say which new pods must wait for their rules", "error", err)
	}
}

// mark tells the engine's rules from those of a kube-router that someone else runs.
func (w *policyWatch) mark() string { return w.paths.State("policy-enforced") }

func (w *policyWatch) lift(ctx context.Context) error {
	if !disk.Exists(w.mark()) {
		return nil
	}
	if err := firewall.RemovePolicy(ctx); err != nil {
		return err
	}
	if admin := adminClient(w.paths); admin != nil {
		if err := netpolicy.Withdraw(ctx, admin); err != nil {
			return err
		}
	}
	return errors.Join(firewall.PruneSets(func(string) bool { return false }), disk.Remove(w.mark()))
}

func (w *policyWatch) runEngine(ctx context.Context) {
	engine := exec.CommandContext(ctx, "/proc/self/exe", policyJob.Flag())
	engine.Args[0] = layout.AgentName
	engine.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	output, err := engine.StdoutPipe()
	engine.Stderr = engine.Stdout
	if err = cmp.Or(err, disk.Write(w.mark(), nil, disk.Private)); err == nil {
		err = engine.Start()
	}
	if err != nil {
		w.conclude(err.Error())
		return
	}
	for lines := bufio.NewScanner(output); lines.Scan(); {
		line := lines.Text()
		if line == netpolicy.Synced {
			w.conclude("")
			continue
		}
		// The first failure stands, since the text of the next differs by the chains' names alone.
		if failure := netpolicy.Failure(line); failure != "" {
			w.conclude(cmp.Or(w.failure.Get(), failure))
		}
		fmt.Fprintln(os.Stderr, line)
	}
	if err := engine.Wait(); ctx.Err() == nil {
		w.conclude(cmp.Or(w.failure.Get(), fmt.Sprint("its engine ended: ", err)))
	}
}
