package main

import (
	"cmp"
	"context"
	"time"

	"leadline/lib/disk"
	"leadline/lib/etcdnode"
	"leadline/lib/etcdrel"
	"leadline/lib/juju"
	"leadline/lib/pki"
	"leadline/lib/stored"
)

// requestGrace is how long a client has to send a request before it is taken
// for a foreign charm and sent a key. Juju shows a unit on a relation before that
// unit has run a hook for it, so silence at first means nothing.
const requestGrace = 2 * time.Minute

// serveForeign gives the legacy reply on relations that have stayed silent.
func (m *member) serveForeign(ctx context.Context, silent []juju.Relation) error {
	file := m.Paths.State("silent-clients.json")
	earlier, _, err := stored.Load[map[string]time.Time](file)
	if err != nil {
		return err
	}
	since := map[string]time.Time{}
	for _, relation := range silent {
		units, err := relation.Units(ctx)
		if err != nil {
			return err
		}
		if len(units) == 0 {
			continue
		}
		since[relation.ID] = cmp.Or(earlier[relation.ID], m.Now())
		if due := since[relation.ID].Add(requestGrace); m.Now().Before(due) {
			m.WakeAt(due)
		} else if err := m.replyLegacy(ctx, relation, units[0].Application()); err != nil {
			return err
		}
	}
	if len(since) == 0 {
		return disk.Remove(file)
	}
	return stored.Save(file, since)
}

func (m *member) replyLegacy(ctx context.Context, relation juju.Relation, application string) error {
	if m.authority.Cert == "" || m.Payload == nil || !m.votes(m.name) {
		return nil
	}
	reply := etcdrel.Legacy{CA: m.authority.Cert, Version: m.Payload.Versions["etcd"]}
	view := m.view()
	for _, name := range view.Holders(m.generation) {
		if peer := view.Peers[name]; m.votes(name) {
			reply.Members = append(reply.Members, etcdrel.Member{Addr: cmp.Or(peer.Front, peer.Seat.Addr), Port: peer.Seat.Port})
		}
	}
	var err error
	if reply.Cert, reply.Key, err = etcdrel.ReadLegacy(ctx, relation.Mine()); err != nil {
		return err
	}
	if reply.Key == "" {
		if reply.Key, err = pki.NewKey(); err != nil {
			return err
		}
	}
	key, err := reply.Key.Key()
	if err != nil {
		return err
	}
	if reply.Cert, err = m.authority.Certify(reply.Cert, etcdnode.ClientIdentity(application, m.me.Epoch), key.Public(), m.Now()); err != nil {
		return err
	}
	return reply.Write(ctx, relation.Mine())
}
