package etcd

import (
	"cmp"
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
func readAuthority(ctx context.Context, p peers) (etcdunit.Authority, error) {
	authority, exists, err := etcdunit.AuthoritySecret.Read(ctx, p.Hook)
	switch {
	case err != nil:
		return etcdunit.Authority{}, err
	case !exists:
		return etcdunit.Authority{}, p.makeAuthority(ctx)
	}
	return authority, flags.Usable(pki.CheckExpiry("CA of etcd", authority.Cert, p.Now()))
}

// makeAuthority always returns a reason: a new CA stays unused until the next hook, when Juju has committed it.
func (p peers) makeAuthority(ctx context.Context) error {
	if p.cluster.Cluster.Born || disk.Exists(p.AdminTLS().CA) {
		return reason.Blocked(CodeFounding, "Juju's secret %s is gone", etcdunit.AuthoritySecret).WithFix("restore a snapshot in a new application")
	}
	if leader, err := p.IsLeader(ctx); err != nil || !leader {
		return cmp.Or[error](err, reason.Waiting(CodeFounding, "the leader has yet to make etcd's CA"))
	}
	authority, err := pki.NewAuthority("etcd "+p.ModelUUID, p.Now())
	if err == nil {
		_, err = etcdunit.AuthoritySecret.Create(ctx, p.Hook, etcdunit.Authority{Trust: pki.Trust{Authority: authority}})
	}
	return cmp.Or[error](err, reason.Working(CodeFounding, "making etcd's CA"))
}

// issueCertificates needs neither etcd nor the leader. etcd reads the files at
// each handshake, so a renewal restarts nothing.
func issueCertificates(_ context.Context, d data, authority etcdunit.Authority) error {
	identity := pki.Identity{Name: memberName, Hosts: []string{"localhost"}, Client: true, Epoch: strconv.Itoa(d.me.Epoch)}
	for _, addr := range slices.Concat(d.server.Others, d.binding.Others) {
		identity.Hosts = append(identity.Hosts, addr.String())
	}
	identity.Hosts = append(identity.Hosts, etcdunit.Loopback().String(), d.server.Addr.String(), d.me.Server.Addr.String(), d.binding.Addr.String())
	server, admin := d.TLS(memberName), d.AdminTLS()
	return errors.Join(
		d.Trust(authority),
		authority.Ensure(server.Cert, server.Key, identity, d.Now()),
		authority.Ensure(admin.Cert, admin.Key, etcdunit.ClientIdentity(etcdadmin.RootUser, d.me.Epoch), d.Now()),
		d.store.ShareWithEtcd(server.Key))
}

// ownEpoch returns that of the member's certificate, which outlives the unit's peer data.
func (m member) ownEpoch() int {
	issued, _ := pki.Read(m.Paths.Cert(memberName))
	cert, err := issued.Certificate()
	if err != nil {
		return 0
	}
	epoch, _ := strconv.Atoi(cert.Subject.SerialNumber)
	return epoch
}
