package etcd

import (
	"cmp"
	"context"
	"time"

	"leadline/lib/base/disk"
	"leadline/lib/base/pki"
	"leadline/lib/base/stored"
	"leadline/lib/etcd/etcdpeers"
	"leadline/lib/etcd/etcdunit"
	"leadline/lib/interfaces/etcdrel"
)

// requestGrace is how long a client has to send a request before it is taken
// for a foreign charm and sent a key. Juju shows a unit on a relation before that
// unit has run a hook for it, so silence at first means nothing.
const requestGrace = 2 * time.Minute

// timeSilence takes the clients that have stayed silent for foreign ones.
func (m member) timeSilence(clients []clientApp) error {
	file := m.Paths.State("silent-clients.json")
	earlier, _, err := stored.Recall[map[string]time.Time](file)
	if err != nil {
		return err
	}
	since := map[string]time.Time{}
	for i, client := range clients {
		if client.asks || client.foreign || len(client.units) == 0 {
			continue
		}
		since[client.relation.ID] = cmp.Or(earlier[client.relation.ID], m.Now())
		due := since[client.relation.ID].Add(requestGrace)
		if clients[i].foreign = !m.Now().Before(due); !clients[i].foreign {
			m.WakeAt(due)
		}
	}
	if len(since) == 0 {
		return disk.Remove(file)
	}
	return stored.Save(file, since)
}

func (r *responder) replyLegacy(ctx context.Context, client clientApp) (err error) {
	if r.authority.Cert == "" || r.payload == nil || !r.votes(r.name) {
		return nil
	}
	reply := client.legacy
	reply.CA, reply.Version = r.authority.Bundle(), r.payload.Versions["etcd"]
	view := r.view()
	for _, name := range view.Holders(r.generation) {
		if peer := view.Peers[name]; r.votes(name) {
			reply.Members = append(reply.Members, etcdrel.Server{Addr: cmp.Or(peer.ClientAddr, peer.Server.Addr), Port: peer.Server.Port})
		}
	}
	if _, unusable := reply.Key.Key(); unusable != nil {
		if reply.Key, err = pki.NewKey(); err != nil {
			return err
		}
	}
	key, err := reply.Key.Key()
	if err != nil {
		return err
	}
	if reply.Cert, err = r.authority.Certify(reply.Cert, etcdunit.ClientIdentity(etcdpeers.UserOf(client.application), r.me.Epoch), key.Public(), r.Now()); err != nil {
		return err
	}
	return reply.Write(ctx, client.relation.Mine())
}
