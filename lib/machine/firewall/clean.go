package firewall

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/google/nftables"

	"leadline/lib/base/family"
)

// RemoveKubernetes deletes the chains and tables that kube-proxy, kubelet and
// the CNI plugins made, and the jumps to them. It leaves every other rule.
func RemoveKubernetes(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return errors.Join(removeChains(ctx, isKubernetesChain), withNFT(ctx, removeKubernetesTables))
}

// RemovePolicy deletes the chains that enforce network policies.
func RemovePolicy(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return removeChains(ctx, func(name string) bool {
		return strings.HasPrefix(name, "KUBE-ROUTER-") || strings.HasPrefix(name, "KUBE-POD-FW-") || strings.HasPrefix(name, "KUBE-NWPLCY-")
	})
}

func removeChains(ctx context.Context, doomed func(name string) bool) error {
	var failures []error
	// Kubernetes makes its chains for IPv6 too, whatever the cluster's family.
	for _, b := range []backend{overNFT, legacy, overNFT.of(family.IPv6), legacy.of(family.IPv6)} {
		if !b.installed() {
			continue
		}
		saved, err := b.save(ctx)
		if script := removalScript(saved, doomed); script != "" {
			// One transaction, since a cluster has chains for each of its Services.
			_, err = run(ctx, script, string(b)+"-restore", "--noflush", "--wait", strconv.Itoa(lockWaitSeconds))
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}

func removeKubernetesTables(conn *nftables.Conn, _ []*nftTable) error {
	tables, err := conn.ListTables() // Of every family.
	for _, t := range tables {
		if slices.Contains([]string{"kube-proxy", "cni_hostport", "cni_plugins_masquerade"}, t.Name) {
			conn.DelTable(t)
		}
	}
	if err := errors.Join(err, conn.Flush()); err != nil {
		return fmt.Errorf("cannot delete the nftables tables of Kubernetes: %w", err)
	}
	return nil
}

func isKubernetesChain(name string) bool {
	return strings.HasPrefix(name, "KUBE-") || strings.HasPrefix(name, "CNI-")
}

// removalScript returns input for iptables-restore, in which naming a chain empties it.
func removalScript(tables []savedTable, doomed func(name string) bool) string {
	var script []string
	for _, t := range tables {
		var flushes, jumps, deletions []string
		for _, chain := range t.chains {
			if doomed(chain.name) {
				flushes, deletions = append(flushes, ":"+chain.name+" - [0:0]"), append(deletions, "-X "+chain.name)
				continue
			}
			for _, r := range chain.rules {
				if doomed(r.target) {
					jumps = append(jumps, "-D"+strings.TrimPrefix(r.text, "-A"))
				}
			}
		}
		if len(flushes) > 0 {
			script = slices.Concat(script, []string{"*" + t.name}, flushes, jumps, deletions, []string{"COMMIT\n"})
		}
	}
	return strings.Join(script, "\n")
}
