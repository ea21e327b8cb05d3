package etcd

import (
	"context"
	"errors"
	"net/netip"
	"strconv"

	"leadline/lib/base/flags"
	"leadline/lib/base/options"
	"leadline/lib/base/reason"
	"leadline/lib/etcd/etcdadmin"
	"leadline/lib/etcd/etcdunit"
	"leadline/lib/interfaces/etcdrel"
	"leadline/lib/juju"
	"leadline/lib/juju/rolling"
	"leadline/lib/machine/supervisor"
)

func (m *member) runEtcd(ctx context.Context) error {
	if err := errors.Join(m.standIn(ctx), m.SetPorts(ctx, juju.TCP(m.seat.Port)), m.installLauncher(), m.restartOnEviction()); err != nil {
		return err
	}
	founding := m.origin.Founding
	err := m.ensure(ctx)
	if founding && !m.origin.Founding && err == nil {
		// Once more as an existing member, which makes no empty cluster should its disk go missing.
		if err = m.stopEtcd(ctx); err == nil {
			err = m.ensure(ctx)
		}
	}
	return err
}

func (m *member) ensure(ctx context.Context) error {
	var deferred error
	service := m.service()
	service.Permit = func(ctx context.Context) error {
		deferred = m.permitRestart(ctx)
		return deferred
	}
	outcome := m.Services.Ensure(ctx, service)
	if hasCode(outcome, supervisor.CodeStarting) {
		outcome = nil // The health check covers quorum and alarms, of which later flags tell more.
	}
	m.me.Listening = flags.Serves(outcome)
	if deferred == nil {
		m.me.Server, m.memory.Server = m.seat, m.seat
	}
	if err := errors.Join(m.noteData(), m.installTools()); err != nil {
		return err
	}
	return outcome
}

// permitRestart lets members restart one at a time, and none whose absence would cost quorum that need not be lost.
func (m *member) permitRestart(ctx context.Context) error {
	list := m.knownMembers()
	if len(list.Voters()) < 2 {
		return nil
	}
	if absent := m.absentVoters(list); len(absent) > 0 && len(list.Voters())-len(absent) <= list.Quorum() {
		// Members that have moved together would each wait for the other, who cannot find it.
		if m.me.Server.Addr != m.seat.Addr {
			return nil
		}
		return reason.Waiting(rolling.CodeAwaitingTurn, "new settings apply once %s is back: a restart now would lose quorum", absent[0])
	}
	return m.turn.Take(ctx)
}

func (m *member) service() supervisor.Service {
	everywhere := etcdrel.Server{Addr: netip.IPv4Unspecified(), Port: m.seat.Port, PeerPort: m.seat.PeerPort}
	files, state, initial, heartbeat, election := m.TLS(memberName), "existing", m.origin.Initial, m.settings.Heartbeat, m.settings.Election
	if m.origin.Founding {
		// A founder is alone for this one run, and has nobody to wait for before it elects itself.
		state, initial, heartbeat, election = "new", etcdadmin.NameOf(m.name)+"="+m.seat.PeerURL(), 10, 50
	}
	service := m.Service(m.payload, etcdunit.Service)
	service.Program = m.launcher()
	service.Args = options.Args{
		{Name: "name", Value: etcdadmin.NameOf(m.name)},
		{Name: "data-dir", Value: m.store.DataDir()},
		{Name: "initial-cluster-state", Value: state},
		{Name: "listen-client-urls", Value: everywhere.URL()},
		{Name: "listen-peer-urls", Value: everywhere.PeerURL()},
		{Name: "advertise-client-urls", Value: m.seat.URL()},
		{Name: "initial-advertise-peer-urls", Value: m.seat.PeerURL()},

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
		{Name: "snapshot-count", Value: strconv.Itoa(m.settings.SnapshotCount)},
		{Name: "quota-backend-bytes", Value: strconv.FormatUint(m.settings.Quota, 10)},
		{Name: "watch-progress-notify-interval", Value: "5s"},
		{Name: "feature-gates", Value: "InitialCorruptCheck=true"},
	}
	service.StartArgs = options.Args{{Name: "initial-cluster", Value: initial}, {Name: "initial-cluster-token", Value: m.Token(m.generation)}}
	service.Overrides = []supervisor.Override{{Option: "etcd-extra-args", Args: m.settings.ExtraArgs}}
	service.Health = supervisor.Health{URL: etcdunit.LocalURL(m.seat) + etcdunit.HealthPath, TLS: m.AdminTLS()}
	return service
}

func (m *member) installTools() error {
	admin := m.AdminTLS()
	return errors.Join(
		m.InstallTool(m.Paths.Program("etcdutl"), nil),
		m.InstallTool(m.Paths.Program("etcdctl"), map[string]string{
			"ETCDCTL_ENDPOINTS": etcdunit.LocalURL(m.me.Server), "ETCDCTL_CACERT": admin.CA, "ETCDCTL_CERT": admin.Cert, "ETCDCTL_KEY": admin.Key,
		}))
}

func (m *member) stopEtcd(ctx context.Context) error {
	if !m.Services.Started(etcdunit.Service) {
		return nil
	}
	m.me.Listening = false
	return m.Services.Stop(ctx, etcdunit.Service)
}
