package builtin

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"leadline/lib/juju"
	"leadline/lib/node"
)

// nameServers returns a digest that changes with the name servers of any node.
// The nodes that have the commonest are left unnamed, so that one more of them changes nothing.
func (c Cluster) nameServers() string {
	users := map[string][]juju.UnitName{node.Node{Unit: c.Unit}.NameServers(): {c.Unit.Unit}}
	for _, other := range c.Others {
		users[other.NameServers] = append(users[other.NameServers], other.Unit)
	}
	delete(users, "") // These nodes have yet to start kubelet, or their charm does not say.
	var commonest string
	for _, servers := range slices.Sorted(maps.Keys(users)) {
		slices.Sort(users[servers])
		if len(users[servers]) > len(users[commonest]) {
			commonest = servers
		}
	}
	users[commonest] = nil
	// A map is printed in the order of its keys.
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, users)))
}
