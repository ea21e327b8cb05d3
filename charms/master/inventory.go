package master

import (
	"context"

	"leadline/lib/base/inventory"
	"leadline/lib/controlplane"
	"leadline/lib/kube/access"
)

// inventory lists the keys that are in no PEM file, and the certificates that administrators hold.
func (m master) inventory(ctx context.Context) ([]inventory.Item, error) {
	keys, found, err := controlplane.KeysSecret.Read(ctx, m.Hook)
	if !found {
		return nil, err
	}
	items := append(inventory.KeysIn("front-proxy-ca", keys.FrontProxy.Key), keys.EncryptionItems()...)
	grants, err := controlplane.OpenAccess(ctx, m.Unit)
	if grants == nil {
		return items, err
	}
	for _, grant := range grants.Live(access.Admin, m.Now()) {
		if item, counts := inventory.HandedOut("kubeconfig", grant.Name, grant.Ends, keys.CA, grant.Issuer); counts {
			items = append(items, item)
		}
	}
	return items, nil
}
