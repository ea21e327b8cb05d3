package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"leadline/lib/base/disk"
	"leadline/tests/standin/gce"
)

// Cloud is the stand-in for GCE, served at the switch. Its rules are the switch's filter.
type Cloud struct {
	*gce.Cloud
	// Endpoint is for the integrator's option, and KeyFile holds a service account's key.
	Endpoint, KeyFile string

	server *http.Server
}

// ServeCloud serves a new project with this many of the lab's machines, until Close.
func (l *Lab) ServeCloud(ctx context.Context, machines int) (*Cloud, error) {
	listener, err := l.Listen(ctx, 0)
	if err != nil {
		return nil, err
	}
	c := &Cloud{Cloud: gce.New(machines), KeyFile: l.path("home", "gce-key.json")}
	c.OnChange = func() error {
		rules, err := switchRules(c.Cloud)
		if err != nil {
			return err
		}
		return l.SetFilter(ctx, rules)
	}
	endpoint, fields := c.Access("http://" + listener.Addr().String())
	if err := errors.Join(disk.Write(c.KeyFile, []byte(fields["file"]), disk.Private), c.OnChange()); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	c.Endpoint, c.server = endpoint, &http.Server{Handler: c.Cloud, ReadHeaderTimeout: time.Minute}
	go func() { _ = c.server.Serve(listener) }() // It ends only with Close.
	return c, nil
}

// Change edits the project as its owner would, and has the switch follow.
func (c *Cloud) Change(edit func()) error {
	c.Lock()
	defer c.Unlock()
	edit()
	return c.OnChange()
}

// Close ends the API, and leaves the filter as it is.
func (c *Cloud) Close() error { return c.server.Close() }

// switchRules knows nothing of the integrator's evaluator, which it is there to test.
func switchRules(project *gce.Cloud) ([]Rule, error) {
	// At the same priority a deny wins.
	firewalls := slices.SortedStableFunc(slices.Values(project.Firewalls), func(a, b gce.Firewall) int {
		return cmp.Or(cmp.Compare(a.Priority, b.Priority), cmp.Compare(len(b.Denied), len(a.Denied)))
	})
	rules := []Rule{{Established: true, Verdict: Accept}}
	for _, firewall := range firewalls {
		switch egress := firewall.Direction == "EGRESS"; {
		case egress && len(firewall.Denied) > 0:
			return nil, fmt.Errorf("the switch cannot follow %s, which denies egress", firewall.Name)
		case egress || firewall.Disabled:
			continue
		}
		own, err := ingressRules(project, firewall)
		if err != nil {
			return nil, fmt.Errorf("the switch cannot follow %s: %w", firewall.Name, err)
		}
		rules = append(rules, own...)
	}
	return append(rules, Rule{Verdict: Drop}), nil
}

func ingressRules(project *gce.Cloud, firewall gce.Firewall) ([]Rule, error) {
	sources, targets := tagged(project, firewall.SourceTags), []netip.Prefix{{}}
	for _, text := range firewall.SourceRanges {
		prefix, err := netip.ParsePrefix(text)
		if err != nil {
			return nil, err
		}
		sources = append(sources, prefix)
	}
	if len(firewall.TargetTags) > 0 {
		targets = tagged(project, firewall.TargetTags)
	}
	allowed, allowedErr := traffic(firewall.Allowed, Accept)
	denied, deniedErr := traffic(firewall.Denied, Drop)
	var rules []Rule
	for _, rule := range slices.Concat(allowed, denied) {
		for _, rule.From = range sources {
			for _, rule.To = range targets {
				rules = append(rules, rule)
			}
		}
	}
	return rules, errors.Join(allowedErr, deniedErr)
}

func tagged(project *gce.Cloud, tags []string) (addresses []netip.Prefix) {
	for _, instance := range project.Instances {
		if slices.ContainsFunc(instance.Tags.Items, func(tag string) bool { return slices.Contains(tags, tag) }) {
			addresses = append(addresses, netip.MustParsePrefix(instance.Interfaces[0].Address+"/32"))
		}
	}
	return addresses
}

func traffic(entries []gce.Ports, verdict Verdict) (rules []Rule, err error) {
	for _, entry := range entries {
		rule := Rule{Protocol: Protocol(strings.TrimPrefix(entry.Protocol, "all")), Verdict: verdict}
		if len(entry.Ports) == 0 {
			rules = append(rules, rule)
		}
		for _, span := range entry.Ports {
			from, to, _ := strings.Cut(span, "-")
			first, firstErr := strconv.ParseUint(from, 10, 16)
			last, lastErr := strconv.ParseUint(cmp.Or(to, from), 10, 16)
			rule.Ports = Ports{uint16(first), uint16(last)}
			rules, err = append(rules, rule), errors.Join(err, firstErr, lastErr)
		}
	}
	return rules, err
}
