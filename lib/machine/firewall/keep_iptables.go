package firewall

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/coreos/go-iptables/iptables"
)

// lockWaitSeconds bounds the only wait that iptables makes, for its lock.
const lockWaitSeconds = 5

// editor changes chains through go-iptables. That takes no context, so the
// editor looks at its own before each command.
type editor struct {
	ipt *iptables.IPTables
	ownChain
	written chainSet
}

func keepChains(ctx context.Context, b backend, chains []ownChain, written chainSet) error {
	ipt, err := iptables.New(iptables.Path(string(b)), iptables.Timeout(lockWaitSeconds))
	if err != nil {
		return fmt.Errorf("cannot run iptables: %w", err)
	}
	var failures []error
	for _, chain := range chains {
		if err := (editor{ipt: ipt, ownChain: chain, written: written}).keep(ctx); err != nil {
			failures = append(failures, fmt.Errorf("cannot keep chain %s: %w", chain.name, complaintFirst(err)))
		}
	}
	return errors.Join(failures...)
}

// complaintFirst moves what iptables said before its command line, which alone would fill a status.
func complaintFirst(err error) error {
	failed, ran := errors.AsType[*iptables.Error](err)
	if !ran {
		return err
	}
	command, complaint, _ := strings.Cut(failed.Error(), fmt.Sprintf(": exit status %d: ", failed.ExitStatus()))
	return fmt.Errorf("%s (%s)", strings.Join(strings.Fields(complaint), " "), command)
}

func (e editor) keep(ctx context.Context) error {
	have, exists, err := e.list(ctx, e.name)
	if err != nil || !exists && len(e.rules) == 0 {
		return err
	}
	if !slices.Equal(have, e.rules) {
		e.written[e.name] = true
	}
	if !exists {
		if err := e.ipt.NewChain(e.table, e.name); err != nil {
			return err
		}
	}
	if err := e.fill(ctx, have); err != nil {
		return err
	}
	for _, parent := range e.parents {
		if err := e.placeJump(ctx, parent); err != nil {
			return err
		}
	}
	if len(e.rules) == 0 {
		return e.ipt.DeleteChain(e.table, e.name)
	}
	return nil
}

// list returns a chain's rules, each without its "-A CHAIN ".
func (e editor) list(ctx context.Context, chain string) (rules []string, exists bool, err error) {
	const noSuchChain = 1
	if err := ctx.Err(); err != nil {
		return nil, false, err
	}
	lines, err := e.ipt.List(e.table, chain)
	if failure, ok := errors.AsType[*iptables.Error](err); ok && failure.ExitStatus() == noSuchChain {
		return nil, false, nil
	}
	for _, line := range lines {
		if strings.HasPrefix(line, "-A ") {
			rules = append(rules, withProtocolNumber(strings.TrimSpace(strings.TrimPrefix(line, "-A "+chain))))
		}
	}
	return rules, err == nil, err
}

// withProtocolNumber undoes the naming of a protocol without ports, which depends on the machine's /etc/protocols.
func withProtocolNumber(rule string) string {
	words := strings.Split(rule, " ")
	if at := slices.Index(words, "-p") + 1; at > 0 && at < len(words) && words[at] != "tcp" && words[at] != "udp" {
		if number, known := protocolNumber(words[at]); known {
			words[at] = strconv.Itoa(int(number))
		}
	}
	return strings.Join(words, " ")
}

// fill adds what is missing before it deletes what is stale, so that wanted
// traffic is never cut off, and a pass that is cut short is not wasted.
func (e editor) fill(ctx context.Context, have []string) error {
	for at, wanted := range e.rules {
		offset := slices.Index(have[at:], wanted)
		if offset < 0 {
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := e.ipt.Insert(e.table, e.name, at+1, strings.Fields(wanted)...); err != nil {
				return err
			}
			have = slices.Insert(have, at, wanted)
			continue
		}
		if err := e.deleteRules(ctx, at, offset); err != nil {
			return err
		}
		have = slices.Delete(have, at, at+offset)
	}
	return e.deleteRules(ctx, len(e.rules), len(have)-len(e.rules))
}

func (e editor) deleteRules(ctx context.Context, at, count int) error {
	for range count {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := e.ipt.DeleteById(e.table, e.name, at+1); err != nil {
			return err
		}
	}
	return nil
}

// placeJump leaves one jump to a chain with rules, and none to an empty one.
func (e editor) placeJump(ctx context.Context, parent string) error {
	rules, _, err := e.list(ctx, parent)
	if err != nil {
		return err
	}
	jump := "-j " + e.name
	others := slices.DeleteFunc(slices.Clone(rules), func(r string) bool { return r == jump })
	jumps, latest := len(rules)-len(others), len(others)
	// In the other tables a rule above ours is an operator's exception, and stays there.
	if threat := slices.IndexFunc(others, mayStop); threat >= 0 && e.table == "filter" {
		latest = threat
	}
	if len(e.rules) > 0 && jumps == 1 && slices.Index(rules, jump) <= latest {
		return nil
	}
	// By content and never by number: others change this chain too.
	for range jumps {
		if err := e.ipt.Delete(e.table, parent, "-j", e.name); err != nil {
			return err
		}
	}
	if len(e.rules) == 0 {
		return nil
	}
	if jumps == 0 {
		e.written[e.name] = true
	}
	return e.ipt.Insert(e.table, parent, latest+1, "-j", e.name)
}

// mayStop reports whether a rule above our jump could keep traffic from it. The
// chains of Kubernetes, of network policy and of other units belong above it:
// their owners would put them back, and the two would fight.
func mayStop(spec string) bool {
	_, r := parseRule("-A CHAIN " + spec)
	switch r.target {
	case "", "ACCEPT", "LOG", "NFLOG", "TCPMSS":
		return false
	}
	return !isKubernetesChain(r.target) && !slices.ContainsFunc([]string{chainPrefix, "cali-", "CILIUM_"},
		func(prefix string) bool { return strings.HasPrefix(r.target, prefix) })
}
