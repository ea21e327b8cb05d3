package master

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"leadline/lib/base/disk"
	"leadline/lib/base/flags"
	"leadline/lib/base/pki"
	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
	"leadline/lib/controlplane"
	"leadline/lib/interfaces/etcdrel"
	"leadline/lib/machine/probe"
)

// CodeEtcdUnavailable is an etcd that does not serve this master.
const CodeEtcdUnavailable reason.Code = "etcd-unavailable"

func (m *master) etcdFiles() pki.Files {
	files := pki.Files{CA: m.Paths.Cert(controlplane.EtcdCA), Cert: m.Paths.Cert(controlplane.EtcdClient), Key: m.Paths.Key(controlplane.EtcdClient)}
	if m.etcd.Foreign() {
		files.Key = m.Paths.Key(controlplane.EtcdGranted)
	}
	return files
}

func (m *master) saveEtcdFiles() error {
	files := m.etcdFiles()
	if m.etcd.Foreign() {
		if err := disk.Write(files.Key, []byte(m.etcd.Key), disk.Private); err != nil {
			return err
		}
	}
	return cmp.Or(disk.Write(files.CA, []byte(m.etcd.CA), disk.Public), disk.Write(files.Cert, []byte(m.etcd.Cert), disk.Public))
}

// readEtcd asks etcd for a client certificate, and learns its members.
func (m *master) readEtcd(ctx context.Context) error {
	relations, err := m.Require(ctx, "etcd", "etcd")
	if err != nil {
		return err
	}
	m.etcdRelation = relations[0]
	request, err := pki.EnsureRequest(m.Paths.Key(controlplane.EtcdClient))
	if err != nil {
		return err
	}
	binding, err := m.Bind(ctx, "etcd")
	if err != nil {
		return err
	}
	m.etcdSource = binding.Addr
	shared := m.plane.Shared
	err = etcdrel.Ask(ctx, m.etcdRelation, etcdrel.Request{CSR: request, Addr: binding.Addr, Epoch: strconv.Itoa(shared.Epoch), KeysExported: shared.KeysExported})
	if err != nil {
		return err
	}
	var badOffer error
	if m.etcd, badOffer = etcdrel.Read(ctx, m.Hook, m.etcdRelation); !flags.Serves(badOffer) {
		return badOffer
	}

	pointer := m.etcdTrouble(m.etcd.Members)
	if len(m.etcd.Members) == 0 || m.etcd.Cert == "" {
		return cmp.Or(reason.Of(badOffer), pointer, reason.Waiting(CodeEtcdUnavailable, "etcd has yet to offer a member and sign this master's certificate"))
	}
	if err := m.saveEtcdFiles(); err != nil {
		return err
	}
	return flags.Usable(cmp.Or(badOffer, pointer.Err(), pki.CheckExpiry("certificate for etcd", m.etcd.Cert, m.Now())))
}

// etcdTrouble points at etcd's own cause, unless one of these members serves.
func (m *master) etcdTrouble(members []etcdrel.Server) *reason.Reason {
	trouble := m.etcd.Trouble(members)
	if cause := trouble.Value; cause != nil {
		return reason.Waiting(CodeEtcdUnavailable, "%s is %s: %s", trouble.Unit, cause.Level, cause.Summary).WithDetail("%v", cause)
	}
	return nil
}

func (m *master) reachEtcd(ctx context.Context) error {
	targets := make([]probe.Target, len(m.etcd.Members))
	for i, member := range m.etcd.Members {
		targets[i] = probe.Target{
			Unit: string(member.Unit), Addr: member.Addr, Port: member.Port,
			OtherPorts: []uint16{member.PeerPort}, OtherAddrs: member.Others, TLS: m.etcdFiles(), Path: "/version",
		}
	}
	paths, err := m.Reach(ctx, "etcd", m.etcdRelation, targets)
	if err != nil {
		return err
	}
	var reached []etcdrel.Server
	for i, member := range m.etcd.Members {
		if paths[i].PeerMute = m.etcd.Foreign(); paths[i].Seen.Outcome == probe.OK {
			reached, m.etcdReached = append(reached, member), append(m.etcdReached, member.URL())
		}
	}
	err = m.AnyOf(paths)
	if cause := reason.Of(err); cause == nil || cause.Level == reason.LevelNote {
		return cmp.Or(flags.Usable(m.etcdTrouble(reached).Err()), err)
	}
	return err
}

// etcdList is the members that the API server was last given.
type etcdList struct {
	Generation string   `json:"generation"`
	URLs       []string `json:"urls"`
}

// etcdServers returns the URLs for the API server, which each new list restarts. So
// while etcd is changing, the last list stands for as long as most of it answers.
func (m *master) etcdServers() ([]string, error) {
	file := m.Paths.State("etcd-servers.json")
	last, _, err := stored.Recall[etcdList](file)
	if err != nil {
		return nil, err
	}
	silent := slices.DeleteFunc(slices.Clone(last.URLs), func(url string) bool { return slices.Contains(m.etcdReached, url) })
	if m.etcd.Changing && last.Generation == m.etcd.Generation && 2*len(silent) < len(last.URLs) {
		return last.URLs, nil
	}
	list := etcdList{Generation: m.etcd.Generation, URLs: m.etcdURLs()}
	return list.URLs, stored.Save(file, list)
}

func (m *master) etcdURLs() (urls []string) {
	for _, member := range m.etcd.Members {
		urls = append(urls, member.URL())
	}
	return urls
}
