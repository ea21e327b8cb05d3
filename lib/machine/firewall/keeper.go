package firewall

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/google/nftables"

	"leadline/lib/base/disk"
	"leadline/lib/base/family"
	"leadline/lib/base/reason"
)

// blindInterval is how often rules are read when nothing says that they changed,
// as with the legacy back end.
const blindInterval = 15 * time.Second

// Keeper keeps the charm's own rules in place. Its zero value is ready, and safe for concurrent use.
type Keeper struct {
	// Repaired, if set, is told of each chain that was in place, and had to be put back.
	Repaired func(chain string)

	mu   sync.Mutex
	last verified
}

// verified is the firewall's state at the start of the last complete pass.
type verified struct {
	rules      []string
	generation uint32
	at         time.Time
	obstacle   *reason.Reason
}

// Ensure makes the chains of own.Name hold exactly own's rules. It writes nothing
// when they do, and runs no program while nftables has not changed.
func (k *Keeper) Ensure(ctx context.Context, own Own) error {
	if err := own.validate(); err != nil {
		return fmt.Errorf("cannot keep the firewall rules of %q: %w", own.Name, err)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	k.mu.Lock()
	defer k.mu.Unlock()

	// The generation is read first, so that a change during the pass causes another.
	current, err := generation(ctx)
	blind := err != nil || defaultBackend() == legacy || slices.Contains(legacyTables(family.IPv4), "filter")
	now := verified{rules: append(own.Describe(), own.Name), generation: current, at: time.Now()}
	unchanged := slices.Equal(now.rules, k.last.rules) && now.generation == k.last.generation
	if unchanged && (!blind || now.at.Sub(k.last.at) < blindInterval) {
		return k.last.obstacle.Err()
	}
	wereInPlace, written := slices.Equal(now.rules, k.last.rules), chainSet{}
	k.last = verified{}
	if now.obstacle, err = apply(ctx, own, written); err != nil {
		return err
	}
	if wereInPlace && k.Repaired != nil {
		for _, chain := range slices.Sorted(maps.Keys(written)) {
			k.Repaired(chain)
		}
	}
	k.last = now
	return now.obstacle.Err()
}

// Remove deletes every chain that Ensure made for name, and the jumps to them.
func Remove(ctx context.Context, name string) error {
	return new(Keeper).Ensure(ctx, Own{Name: name, IPv6: disk.Exists("/proc/thread-self/net/if_inet6")})
}

// chainSet collects the chains whose rules, or the jump to which, a pass has had to write.
// A jump that only moves above another program's new rule does not count: nothing of ours was harmed.
type chainSet map[string]bool

// apply goes on after a failure, since each part is of use without the others.
func apply(ctx context.Context, own Own, written chainSet) (obstacle *reason.Reason, err error) {
	var native []*nftTable
	failures := []error{withNFT(ctx, func(conn *nftables.Conn, tables []*nftTable) (err error) {
		native = tables
		obstacle, err = keepNative(conn, tables, own, written)
		return err
	})}
	for _, f := range own.families() {
		filters := map[backend]bool{
			legacy:  slices.Contains(legacyTables(f), "filter"),
			overNFT: slices.ContainsFunc(native, func(t *nftTable) bool { return t.Family == tableFamily(f) && t.Name == "filter" }),
		}
		for _, b := range []backend{overNFT, legacy} {
			chains := own.chains(f)
			if b != defaultBackend() {
				// The other back end matters only if it can drop: Docker may use it.
				if !filters[b] || !b.of(f).installed() {
					continue
				}
				chains = slices.DeleteFunc(chains, func(c ownChain) bool { return c.table != "filter" })
			}
			if b.of(f).installed() || len(own.Describe()) > 0 {
				failures = append(failures, keepChains(ctx, b.of(f), chains, written))
			}
		}
	}
	return obstacle, errors.Join(failures...)
}
