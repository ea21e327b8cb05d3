package etcd

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"leadline/lib/base/disk"
	"leadline/lib/base/flags"
	"leadline/lib/base/pki"
	"leadline/lib/base/reason"
	"leadline/lib/etcd/etcdadmin"
	"leadline/lib/etcd/etcdunit"
)

// CodeFounding is a cluster whose CA or first member does not exist yet.
const CodeFounding reason.Code = "etcd-founding"

// memberName is in every member's certificate. The peer port admits no other,
// so a client cannot speak Raft.
const memberName = "member"

// readAuthority reads etcd's CA, which the first leader makes.
func (m *member) readAuthority(ctx context.Context) error {
	authority, exists, err := etcdunit.AuthoritySecret.Read(ctx, m.Hook)
	if err != nil {
		return err
	}
	if exists {
		m.authority = authority
		return flags.Usable(pki.CheckExpiry("CA of etcd", authority.Cert, m.Now()))
	}
	if m.cluster.Cluster.Born || disk.Exists(m.AdminTLS().CA) {
		return reason.Blocked(CodeFounding, "Juju's secret %s is gone", etcdunit.AuthoritySecret).WithFix("restore a snapshot in a new application")
	}
	leader, err := m.IsLeader(ctx)
	if err != nil {
		return err
	}
	if !leader {
		return reason.Waiting(CodeFounding, "the leader has yet to make etcd's CA")
	}
	if authority, err = pki.NewAuthority("etcd "+m.ModelUUID, m.Now()); err != nil {
		return err
	}
	if _, err := etcdunit.AuthoritySecret.Create(ctx, m.Hook, authority); err != nil {
		return err
	}
	// It stays unused until the next hook, when Juju has committed it.
	return reason.Working(CodeFounding, "making etcd's CA")
}

// issueCertificates needs neither etcd nor the leader. etcd reads the files at
// each handshake, so a renewal restarts nothing.
func (m *member) issueCertificates(context.Context) error {
	identity := pki.Identity{Name: memberName, Hosts: []string{"localhost"}, Client: true, Epoch: strconv.Itoa(m.me.Epoch)}
	for _, addr := range slices.Concat(m.seat.Others, m.front.Others) {
		identity.Hosts = append(identity.Hosts, addr.String())
	}
	identity.Hosts = append(identity.Hosts, etcdunit.Loopback().String(), m.seat.Addr.String(), m.me.Server.Addr.String(), m.front.Addr.String())
	server, admin := m.TLS(memberName), m.AdminTLS()
	return errors.Join(
		disk.Write(server.CA, []byte(m.authority.Cert), disk.Public),
		m.authority.Ensure(server.Cert, server.Key, identity, m.Now()),
		m.authority.Ensure(admin.Cert, admin.Key, etcdunit.ClientIdentity(etcdadmin.RootUser, m.me.Epoch), m.Now()),
		m.store.ShareWithEtcd(server.Key))
}

// ownEpoch returns that of the member's certificate, which outlives the unit's peer data.
func (m *member) ownEpoch() int {
	issued, _ := pki.Read(m.Paths.Cert(memberName))
	cert, err := issued.Certificate()
	if err != nil {
		return 0
	}
	epoch, _ := strconv.Atoi(cert.Subject.SerialNumber)
	return epoch
}
