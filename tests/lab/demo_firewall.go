package lab

import (
	"context"
	"fmt"
	"io"
	"strings"

	"leadline/cmd/juju-leadline/model"
	"leadline/tests/standin/gce"
)

const firewallEpilogue = `
The cloud was a stand-in for GCE's API, whose rules drove the real packet filter
between the machines. It ends with this command: the cluster goes on, and the
integrator will say that it cannot reach the cloud. build/lab down removes it all.
`

// DemoFirewall deploys into a cloud whose rule for internal traffic is gone, and repairs it.
func (l *Lab) DemoFirewall(ctx context.Context, out io.Writer) error {
	const machines, secret = 2, "gce-key"
	if err := l.Up(ctx, machines); err != nil {
		return err
	}
	cloud, err := l.ServeCloud(ctx, machines)
	if err != nil {
		return err
	}
	defer cloud.Close()
	fmt.Fprintf(out, "\nSomebody has deleted the cloud's rule %s.\n", gce.InternalRule)
	if err := cloud.Change(cloud.CutInternalTraffic); err != nil {
		return err
	}
	id, err := l.juju(ctx, "add-secret", secret, "file#file="+cloud.KeyFile)
	if err != nil {
		return err
	}
	juju := func(args ...string) func() error { return func() error { return l.show(ctx, out, "juju", args...) } }
	for _, step := range []func() error{
		juju("deploy", "./bundles/kubernetes-core.yaml", "--overlay", "./bundles/overlays/cloud.yaml", "--map-machines=existing"),
		juju("grant-secret", secret, "cloud-integrator"),
		juju("config", "cloud-integrator", "provider=gce", "endpoint="+cloud.Endpoint, "credentials-secret="+strings.TrimSpace(id)),
		func() error { return l.follow(ctx, out, workerAsksForRepair) },
		juju("status"),
		juju("run", "cloud-integrator/leader", "audit-firewall"),
		juju("run", "cloud-integrator/leader", "repair-firewall"),
		func() error { return l.follow(ctx, out, model.Status.Settled) },
		func() error { return l.smokeTest(ctx, out) },
		juju("status"),
	} {
		if err := step(); err != nil {
			return err
		}
	}
	fmt.Fprint(out, firewallEpilogue)
	return nil
}

func workerAsksForRepair(status model.Status) bool {
	worker, _ := status.Unit("kubernetes-worker/leader")
	return worker.State == model.Blocked && strings.Contains(worker.Message, "repair-firewall")
}
