package agent

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"syscall"
	"time"

	"k8s.io/client-go/tools/cache"

	"leadline/lib/disk"
	"leadline/lib/duty"
	"leadline/lib/firewall"
	"leadline/lib/ipset"
	"leadline/lib/kube"
	"leadline/lib/layout"
	"leadline/lib/netpolicy"
	"leadline/lib/stored"
)

// EnforcePolicy is the agent's program in the process that policyWatch starts.
func EnforcePolicy(ctx context.Context, paths layout.Paths) error {
	plan, _, err := stored.Load[duty.Plan](duty.PlanFile(paths))
	if err != nil {
		return err
	}
	return netpolicy.Enforce(ctx, plan.Policy, os.Stdout)
}

// policyWatch runs the policy engine for as long as a policy exists, so that a
// cluster with none pays nothing for it.
type policyWatch struct {
	paths   layout.Paths
	exists  guarded[bool]
	failure guarded[string]
}

func (w *policyWatch) report() duty.PolicyReport {
	return duty.PolicyReport{Exists: w.exists.get(), Failure: w.failure.get()}
}

func (w *policyWatch) run(ctx context.Context, policy duty.Policy) {
	client, err := kube.Open(policy.Kubeconfig, 0, nil)
	if err != nil {
		w.failure.set(err.Error())
		return
	}
	changed := make(chan struct{}, 1)
	policies := netpolicy.Policies(client)
	notice := func(any) { nudge(changed) }
	// It fails only on an informer that has stopped.
	_, _ = policies.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: notice, DeleteFunc: notice})
	go policies.RunWithContext(ctx)
	// Until the API has answered, the rules in the kernel stay as they are.
	if !cache.WaitForCacheSync(ctx.Done(), policies.HasSynced) {
		return
	}
	var engine task
	defer engine.stop()
	repeatOr(ctx, changed, func() time.Duration {
		w.exists.set(len(policies.GetStore().ListKeys()) > 0)
		switch wanted := w.exists.get() && policy.Enforce; {
		case wanted && !engine.started():
			engine.replace(ctx, func(ctx context.Context) { repeat(ctx, func() time.Duration { w.runEngine(ctx); return calmPause }) })
		case !wanted:
			engine.stop()
			engine = task{}
			w.failure.set("")
			if err := w.lift(ctx); err != nil {
				slog.Warn("cannot remove the rules of network policies", "error", err)
				return calmPause
			}
		}
		return time.Hour
	})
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
	return errors.Join(ipset.Prune(func(string) bool { return false }), disk.Remove(w.mark()))
}

func (w *policyWatch) runEngine(ctx context.Context) {
	engine := exec.CommandContext(ctx, "/proc/self/exe", "-role", string(w.paths.Role), "-policy")
	engine.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	output, err := engine.StdoutPipe()
	engine.Stderr = engine.Stdout
	if err = cmp.Or(err, disk.Write(w.mark(), nil, disk.Private)); err == nil {
		err = engine.Start()
	}
	if err != nil {
		w.failure.set(err.Error())
		return
	}
	for lines := bufio.NewScanner(output); lines.Scan(); {
		line := lines.Text()
		if line == netpolicy.Synced {
			w.failure.set("")
			continue
		}
		// The first failure stands, since the text of the next differs by the chains' names alone.
		w.failure.set(cmp.Or(w.failure.get(), netpolicy.Failure(line)))
		fmt.Fprintln(os.Stderr, line)
	}
	if err := engine.Wait(); ctx.Err() == nil {
		w.failure.set(cmp.Or(w.failure.get(), fmt.Sprint("its engine ended: ", err)))
	}
}
