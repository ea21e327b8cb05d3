package opennebula

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"leadline/lib/cloud"
)

// A repair gives the members' NICs a group that lists their addresses, since a
// rule cannot name a group.

const noGroup = -1

func (p *provider) owns(g group) bool {
	return g.Name == p.owner.Name() && g.Description == p.owner.Mark()
}

func (s *site) own() *group {
	if i := slices.IndexFunc(s.groups, s.owns); i >= 0 {
		return &s.groups[i]
	}
	return &group{ID: noGroup, Name: s.owner.Name()}
}

func (s *site) Opened() (opened cloud.Opening) {
	for _, r := range s.own().Rules {
		traffic, _ := r.traffic() // The survey has read it.
		opened.Traffic, opened.Egress = cloud.Union(append(opened.Traffic, traffic...)), opened.Egress || r.direction() == cloud.Egress
	}
	return opened
}

func rulesFor(direction cloud.Direction, traffic []cloud.Traffic, peers []cloud.Span) []rule {
	var rules []rule
	for _, span := range peers {
		for _, t := range traffic {
			r := rule{Protocol: protocolOf(t), Type: "INBOUND", Address: span.Addr().String(), Size: fmt.Sprint(uint64(span.Last-span.First) + 1)}
			if direction == cloud.Egress {
				r.Type = "OUTBOUND"
			}
			if t.Limited() {
				r.Ports = t.Ports(":")
			}
			rules = append(rules, r)
		}
	}
	return rules
}

// protocolOf returns the narrowest that a rule can name. It knows neither IP in IP nor GRE.
func protocolOf(t cloud.Traffic) string {
	switch _, err := strconv.Atoi(t.Protocol); {
	case t == cloud.Whole("ipsec"):
		return "IPSEC"
	case err == nil:
		return "ALL"
	}
	return strings.ToUpper(t.Protocol)
}

// template writes rules as a group's template does, in an order of their own.
func template(rules []rule) string {
	lines := make([]string, len(rules))
	for i, r := range rules {
		ports := ""
		if r.Ports != "" {
			ports = fmt.Sprintf(",RANGE=%q", r.Ports)
		}
		lines[i] = fmt.Sprintf("RULE=[PROTOCOL=%q,RULE_TYPE=%q,IP=%q,SIZE=%q%s]", r.Protocol, r.Type, r.Address, r.Size, ports)
	}
	slices.Sort(lines)
	return strings.Join(lines, " ")
}

// admitted reports whether a repair has let a NIC in. A VM's ID is never used
// again, so an address that has passed to a stranger does not count.
func (g *group) admitted() func(*nic) bool {
	vms := numbers(g.VMs)
	var spans []cloud.Span
	for _, r := range g.Rules {
		spans = append(spans, spansOf(r.Address, r.Size)...)
	}
	spans = cloud.Join(spans)
	return func(device *nic) bool {
		addr := spansOf(device.Address, "1")
		return len(addr) > 0 && slices.Contains(vms, device.vm.ID) && slices.ContainsFunc(spans, func(span cloud.Span) bool { return span.Contains(addr[0]) })
	}
}

func (s *site) Plan(opening cloud.Opening) ([]cloud.Change, error) {
	g := s.own()
	if g.ID == noGroup && slices.ContainsFunc(s.groups, func(other group) bool { return other.Name == g.Name }) {
		return nil, api.NameTaken("group", g.Name)
	}
	var peers []cloud.Span
	var vms []string
	var attaching []cloud.Change
	admitted := g.admitted()
	for _, machine := range s.vms {
		for _, device := range machine.NICs {
			member := slices.Contains(s.members, device) || !opening.Prune && admitted(device)
			if member {
				peers, vms = append(peers, spansOf(device.Address, "1")...), append(vms, strconv.Itoa(machine.ID))
			}
			// A first group would close an open NIC to all else.
			if wanted := member && device.filtered(); wanted != device.in(g.ID) {
				attaching = append(attaching, s.attach(g, device, wanted))
			}
		}
	}
	peers = cloud.Join(peers)
	rules := rulesFor(cloud.Ingress, opening.Traffic, peers)
	if opening.Egress {
		rules = append(rules, rulesFor(cloud.Egress, opening.Traffic, peers)...)
	}
	list := strings.Join(slices.Compact(vms), ",")
	if template(rules) == template(g.Rules) && list == g.VMs {
		return attaching, nil
	}
	text := fmt.Sprintf("DESCRIPTION=%q LEADLINE_VMS=%q %s", s.owner.Mark(), list, template(rules))
	summary := fmt.Sprintf("group %s: allow %s between %s", g.Name, cloud.Describe(opening.Traffic), strings.Join(cloud.CIDRs(peers), ", "))
	return append([]cloud.Change{s.write(g, text, summary)}, attaching...), nil
}

func (p *provider) write(g *group, text, summary string) cloud.Change {
	if g.ID == noGroup {
		return cloud.Change{Summary: "create " + summary, Apply: func(ctx context.Context) error {
			reply, err := p.call(ctx, "one.secgroup.allocate", fmt.Sprintf("NAME=%q %s", g.Name, text))
			if err == nil {
				g.ID = reply.BodyInt()
			}
			return err
		}}
	}
	return cloud.Change{Summary: "change " + summary, Apply: func(ctx context.Context) error {
		const replace = 0
		if _, err := p.call(ctx, "one.secgroup.update", g.ID, text, replace); err != nil {
			return err
		}
		return p.awaitSpread(ctx, g.ID)
	}}
}

// awaitSpread waits until a group's rules have reached the hosts of its VMs.
func (p *provider) awaitSpread(ctx context.Context, id int) error {
	const method = "one.secgroup.info"
	for attempt := 0; ; attempt++ {
		g, err := read[group](ctx, p, method, id, false)
		switch {
		case err != nil:
			return err
		case len(g.Failed) > 0:
			return api.Failed("updating group "+g.Name, fmt.Errorf("VM %d did not take it", g.Failed[0])).WithFix("onesecgroup commit %d --recover", id)
		case len(g.Outdated)+len(g.Updating) == 0:
			return nil
		case !cloud.Pause(ctx, attempt):
			return api.Failed("updating group "+g.Name, ctx.Err())
		}
	}
}

func (p *provider) attach(g *group, device *nic, wanted bool) cloud.Change {
	method := "one.vm.detachsg"
	if wanted {
		method = "one.vm.attachsg"
	}
	return cloud.Membership("group "+g.Name, fmt.Sprintf("NIC %d of VM %d", device.ID, device.vm.ID), wanted, func(ctx context.Context) error {
		_, err := p.call(ctx, method, device.vm.ID, device.ID, g.ID)
		return err
	})
}

func (p *provider) Purge(ctx context.Context, part cloud.Part) ([]cloud.Change, error) {
	if part != cloud.Repairs {
		return nil, nil
	}
	groups, err := p.listGroups(ctx)
	i := slices.IndexFunc(groups, p.owns)
	if i < 0 {
		return nil, err
	}
	g := &groups[i]
	vms, err := p.listVMs(ctx)
	var changes []cloud.Change
	for _, machine := range vms {
		for _, device := range machine.NICs {
			if device.in(g.ID) {
				changes = append(changes, p.attach(g, device, false))
			}
		}
	}
	return append(changes, cloud.Change{Summary: "delete group " + g.Name, Apply: func(ctx context.Context) error {
		_, err := p.call(ctx, "one.secgroup.delete", g.ID)
		return err
	}}), err
}

// Suggest makes a new group, since appending rules to an old one would replace those that it has.
func (s *site) Suggest(shortfall cloud.Shortfall) []string {
	text := fmt.Sprintf("NAME=%q %s", shortfall.Name(), template(rulesFor(shortfall.Direction, shortfall.Traffic, shortfall.Peers)))
	// The CLI takes rules only from a regular file, prints "ID: N", and attaches a group only by that number.
	commands := []string{
		fmt.Sprintf(`RULES=$(mktemp) && %s >"$RULES"`, cloud.Command{"echo", text}),
		`GROUP=$(onesecgroup create "$RULES" | cut -d' ' -f2)`,
	}
	for _, host := range shortfall.At {
		commands = append(commands, fmt.Sprintf(`onevm sg-attach %d %d "$GROUP"`, s.members[host].vm.ID, s.members[host].ID))
	}
	return commands
}
