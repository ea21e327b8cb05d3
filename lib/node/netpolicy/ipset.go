package netpolicy

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/cloudnativelabs/kube-router/v2/pkg/utils"
	"go4.org/netipx"

	"leadline/lib/base/disk"
	"leadline/lib/base/family"
	"leadline/lib/base/layout"
	"leadline/lib/machine/firewall"
)

// IpsetName is the name under which the charm's program does what the controller asks of ipset, which few machines have.
const IpsetName = "ipset"

// standInForIpset puts that name first on this process's PATH.
func standInForIpset(paths layout.Paths) error {
	return errors.Join(
		disk.Link(paths.Runtime("policy-bin", IpsetName), paths.Agent()),
		os.Setenv("PATH", paths.Runtime("policy-bin")+":"+os.Getenv("PATH")))
}

// Ipset runs one of the three commands that the controller uses.
func Ipset(args []string, in io.Reader, out io.Writer) error {
	switch {
	case slices.Equal(args, []string{"save"}):
		names, err := firewall.PolicySets()
		for _, name := range names {
			fmt.Fprintln(out, "create", name, utils.TypeHashNet)
		}
		return err
	case slices.Equal(args, []string{"restore", "-exist"}):
		return restore(in, firewall.ReplaceSet)
	case len(args) == 2 && args[0] == "destroy":
		return firewall.PruneSets(func(name string) bool { return name != args[1] })
	}
	return fmt.Errorf("the stand-in for ipset does not know %q", args)
}

// restore reads a script that fills a scratch set and swaps it with a real one, again and again.
func restore(script io.Reader, replace func(name string, f family.Family, prefixes []netip.Prefix) error) error {
	var entries [][]string
	lines := bufio.NewScanner(script)
	for lines.Scan() {
		switch words := strings.Fields(lines.Text()); {
		case len(words) > 2 && words[0] == "add":
			entries = append(entries, words[2:])
		case len(words) == 3 && words[0] == "swap":
			f := family.IPv4
			if strings.HasPrefix(words[2], utils.IPv6SetPrefix) {
				f = family.IPv6
			}
			prefixes, err := flatten(entries)
			if err == nil {
				err = replace(words[2], f, prefixes)
			}
			if entries = nil; err != nil {
				return err
			}
		}
	}
	return lines.Err()
}

// flatten turns ipset's entries into plain prefixes. As in the kernel, the
// longest entry that holds an address decides, and one with nomatch excludes it.
func flatten(entries [][]string) ([]netip.Prefix, error) {
	type entry struct {
		netip.Prefix
		excludes bool
	}
	parsed := make([]entry, len(entries))
	for i, words := range entries {
		text := words[0]
		if addr, err := netip.ParseAddr(text); err == nil {
			text = family.Host(addr).String()
		}
		prefix, err := netip.ParsePrefix(text)
		if err != nil {
			return nil, fmt.Errorf("cannot read a policy's address: %w", err)
		}
		parsed[i] = entry{prefix.Masked(), slices.Contains(words, utils.OptionNoMatch)}
	}
	// A block never excepts all of itself, so of two equal entries the one that allows is another block's, and counts.
	slices.SortStableFunc(parsed, func(a, b entry) int {
		if a.Bits() == b.Bits() && a.excludes != b.excludes {
			return map[bool]int{true: -1, false: 1}[a.excludes]
		}
		return cmp.Compare(a.Bits(), b.Bits())
	})
	var builder netipx.IPSetBuilder
	for _, e := range parsed {
		if e.excludes {
			builder.RemovePrefix(e.Prefix)
		} else {
			builder.AddPrefix(e.Prefix)
		}
	}
	set, err := builder.IPSet()
	if err != nil {
		return nil, err
	}
	if set.ContainsPrefix(netip.MustParsePrefix("0.0.0.0/0")) {
		return []netip.Prefix{netip.MustParsePrefix("0.0.0.0/1"), netip.MustParsePrefix("128.0.0.0/1")}, nil
	}
	return set.Prefixes(), nil
}
