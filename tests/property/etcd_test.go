package property

import (
	"context"
	"errors"
	"slices"

	"leadline/lib/base/pki"
	"leadline/lib/charm/unit"
	"leadline/lib/controlplane"
	"leadline/lib/controlplane/ownership"
)

// MasterCharm adapts the master's charm to Charms, with the simulated etcd behind it.
func MasterCharm(charm func(*unit.Unit, ownership.Dialer) unit.Charm) func(*unit.Unit) unit.Charm {
	return func(u *unit.Unit) unit.Charm {
		return charm(u, func(string, pki.Files) (ownership.Store, error) { return etcdStore{u.Transport.(apiClient)}, nil })
	}
}

// etcdStore is a master's own way to the keys in etcd.
type etcdStore struct{ apiClient }

// serve lets one call at a time see the world.
func (c etcdStore) serve(do func(keys map[string]string)) error {
	c.api.mu.Lock()
	defer c.api.mu.Unlock()
	if c.faults[c.unit.Name] == cutOff || !c.current(c.unit, controlplane.EtcdClient) || !slices.ContainsFunc(c.staying(c.etcd), c.raft.serves) {
		return errors.New("no answer from etcd")
	}
	do(c.api.keys)
	return nil
}

func (c etcdStore) Close() error { return nil }

func (c etcdStore) Get(_ context.Context, key string) (value string, err error) {
	err = c.serve(func(keys map[string]string) { value = keys[key] })
	return value, err
}

func (c etcdStore) Put(_ context.Context, key, value string) error {
	err := c.serve(func(keys map[string]string) { keys[key] = value })
	if err == nil {
		c.unit.Effect("put " + key)
	}
	return err
}
