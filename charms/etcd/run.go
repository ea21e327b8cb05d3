package etcd

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strconv"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/flags"
	"leadline/lib/base/options"
	"leadline/lib/base/reason"
	"leadline/lib/charm/cos"
	"leadline/lib/charm/unit"
	"leadline/lib/etcd/etcdadmin"
	"leadline/lib/etcd/etcdunit"
	"leadline/lib/interfaces/etcdrel"
	"leadline/lib/juju"
	"leadline/lib/juju/rolling"
	"leadline/lib/machine/supervisor"
	"leadline/lib/release/payload"
)

func runEtcd(ctx context.Context, n network, payloads unit.Payloads, authority etcdunit.Authority) (network, error) {
	if err := errors.Join(n.standIn(ctx), n.SetPorts(ctx, juju.TCP(n.server.Port)), n.installLauncher(), n.restartOnEviction()); err != nil {
		return n, err
	}
	founding := n.origin.Founding
	err := n.ensure(ctx, payloads.Active, authority.Step)
	if founding && !n.origin.Founding && err == nil {
		// Once more as an existing member, which makes no empty cluster should its disk go missing.
		if err = n.stopEtcd(ctx); err == nil {
			err = n.ensure(ctx, payloads.Active, authority.Step)
		}
	}
	return n, err
}

func (n *network) ensure(ctx context.Context, release *payload.Payload, step int) error {
	var deferred error
	service := n.service(release)
	service.Steps.Etcd = step
	service.Permit = func(ctx context.Context) error {
		deferred = n.permitRestart(ctx)
		return deferred
	}
	outcome := n.Services.Ensure(ctx, service)
	if hasCode(outcome, supervisor.CodeStarting) {
		outcome = nil // The health check covers quorum and alarms, of which later flags tell more.
	}
	n.me.Listening = flags.Serves(outcome)
	if deferred == nil {
		n.me.Server, n.memory.Server = n.server, n.server
	}
	if err := errors.Join(n.noteData(), n.installTools()); err != nil {
		return err
	}
	return outcome
}

// permitRestart lets members restart one at a time, and none whose absence would cost quorum that need not be lost.
func (n *network) permitRestart(ctx context.Context) error {
	list := n.knownMembers()
	if len(list.Voters()) < 2 {
		return nil
	}
	needed := func(absent []etcdadmin.Member) bool {
		return len(absent) > 0 && len(list.Voters())-len(absent) <= list.Quorum()
	}
	absent := n.absentVoters(list)
	if !needed(absent) {
		known := []etcdadmin.ID{n.origin.Member}
		for _, voter := range absent {
			known = append(known, voter.ID)
		}
		absent = append(absent, n.silentVoters(ctx, list, known...)...)
	}
	if needed(absent) {
		// Members that have moved together would each wait for the other, who cannot find it.
		if n.me.Server.Addr != n.server.Addr {
			return nil
		}
		return reason.Waiting(rolling.CodeAwaitingTurn, "new settings apply once %s is back: a restart now would lose quorum", absent[0])
	}
	if err := n.turn.Take(ctx); err != nil {
		return err
	}
	// etcd would hand over by itself, but only once its clients' watches have ended.
	if local, err := n.DialLocal(); err == nil {
		defer local.Close()
		handOver(ctx, local, slices.DeleteFunc(list.Voters(), func(voter etcdadmin.Member) bool { return slices.Contains(absent, voter) }))
	}
	return nil
}

func (d *data) service(release *payload.Payload) supervisor.Service {
	everywhere := etcdrel.Server{Addr: netip.IPv4Unspecified(), Port: d.server.Port, PeerPort: d.server.PeerPort}
	files, state, initial, heartbeat, election := d.TLS(memberName), "existing", d.origin.Initial, d.settings.Heartbeat, d.settings.Election
	if d.origin.Founding {
		// A founder is alone for this one run, and has nobody to wait for before it elects itself.
		state, initial, heartbeat, election = "new", etcdadmin.NameOf(d.name)+"="+d.server.PeerURL(), 10, 50
	}
	service := d.Service(release, etcdunit.Service)
	service.Program = d.launcher()
	service.Args = options.Args{
		{Name: "name", Value: etcdadmin.NameOf(d.name)},
		{Name: "data-dir", Value: d.store.DataDir()},
		{Name: "initial-cluster-state", Value: state},
		{Name: "listen-client-urls", Value: everywhere.URL()},
		{Name: "listen-peer-urls", Value: everywhere.PeerURL()},
		{Name: "advertise-client-urls", Value: d.server.URL()},
		{Name: "initial-advertise-peer-urls", Value: d.server.PeerURL()},

		{Name: "cert-file", Value: files.Cert},
		{Name: "key-file", Value: files.Key},
		{Name: "trusted-ca-file", Value: files.CA},
		{Name: "client-cert-auth", Value: "true"},
		{Name: "peer-cert-file", Value: files.Cert},
		{Name: "peer-key-file", Value: files.Key},
		{Name: "peer-trusted-ca-file", Value: files.CA},
		{Name: "peer-client-cert-auth", Value: "true"},
		{Name: "peer-cert-allowed-cn", Value: memberName},

		{Name: "heartbeat-interval", Value: strconv.Itoa(heartbeat)},
		{Name: "election-timeout", Value: strconv.Itoa(election)},
		{Name: "snapshot-count", Value: strconv.Itoa(d.settings.SnapshotCount)},
		{Name: "quota-backend-bytes", Value: strconv.FormatUint(d.settings.Quota, 10)},
		{Name: "watch-progress-notify-interval", Value: "5s"},
		{Name: "feature-gates", Value: "InitialCorruptCheck=true"},
	}
	service.StartArgs = options.Args{{Name: "initial-cluster", Value: initial}, {Name: "initial-cluster-token", Value: d.Token(d.generation)}}
	service.Overrides = []supervisor.Override{{Option: "etcd-extra-args", Args: d.settings.ExtraArgs}}
	service.Health = supervisor.Health{URL: etcdunit.LocalURL(d.server) + etcdunit.HealthPath, TLS: d.AdminTLS()}
	return service
}

func (p peers) installTools() error {
	admin := p.AdminTLS()
	return errors.Join(
		p.InstallTool(p.Paths.Program("etcdutl"), nil),
		p.InstallTool(p.Paths.Program("etcdctl"), map[string]string{
			"ETCDCTL_ENDPOINTS": etcdunit.LocalURL(p.me.Server), "ETCDCTL_CACERT": admin.CA, "ETCDCTL_CERT": admin.Cert, "ETCDCTL_KEY": admin.Key,
		}))
}

func (p peers) stopEtcd(ctx context.Context) error {
	if !p.Services.Started(etcdunit.Service) {
		return nil
	}
	p.me.Listening = false
	return p.Services.Stop(ctx, etcdunit.Service)
}

// offerMetrics does not wait for etcd to run, or a unit that cannot join would raise no alert.
func offerMetrics(ctx context.Context, p peers) error {
	return cos.Offer(ctx, p.Unit, agentapi.MetricsSource{Name: "etcd", URL: etcdunit.LocalURL(p.me.Server) + "/metrics", TLS: p.AdminTLS()})
}
