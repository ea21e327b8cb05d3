package etcd

import (
	"context"

	"leadline/lib/base/inventory"
	"leadline/lib/etcd/etcdunit"
)

// inventory lists the CA's key, which is in no file, and the credentials that were packaged.
func (m member) inventory(ctx context.Context) ([]inventory.Item, error) {
	authority, found, err := etcdunit.AuthoritySecret.Read(ctx, m.Hook)
	if !found {
		return nil, err
	}
	items := inventory.KeysIn("ca", authority.Key+authority.Next.Key)
	cluster, err := m.Cluster(ctx)
	for _, credential := range cluster.Credentials(cluster.Access, m.Now()) {
		item, counts := inventory.HandedOut("packaged", credential.ID, credential.Expires, authority.Trust, credential.Issuer)
		if counts && !credential.Revoked && !credential.Expires.IsZero() {
			items = append(items, item)
		}
	}
	return items, err
}
