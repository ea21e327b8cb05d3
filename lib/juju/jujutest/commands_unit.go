package jujutest

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/juju/charm/v12"

	"leadline/lib/juju"
)

// The shapes that the commands print are spelt out here, not borrowed from
// package juju, so that a mistake in its decoding shows.
type object = map[string]any

func (s *session) isLeader(c *call) error { return c.print(s.unit.IsLeader()) }

func (s *session) configGet(c *call) error {
	options := maps.Clone(s.unit.Application.options)
	maps.DeleteFunc(options, func(_ string, value any) bool { return value == nil })
	return c.print(options)
}

func (s *session) credentialGet(c *call) error {
	if s.unit.Application.Credential == "" {
		return errors.New("cannot access cloud credentials: permission denied")
	}
	return c.print(json.RawMessage(s.unit.Application.Credential))
}

func (s *session) jujuLog(c *call) error {
	s.unit.Log = append(s.unit.Log, strings.Join(c.args, " "))
	return nil
}

func (s *session) versionSet(c *call) error {
	s.unit.Version = c.args[0]
	return nil
}

func (s *session) resourceGet(c *call) error {
	a := s.unit.Application
	if c.out = []byte(a.resources[c.args[0]]); len(c.out) == 0 {
		return fmt.Errorf("could not download resource: HTTP request failed: resource#%s/%s not found", a.Name, c.args[0])
	}
	return nil
}

func (s *session) storageList(c *call) error {
	ids := []string{}
	for _, attached := range s.unit.storage {
		if attached.name == c.args[0] {
			ids = append(ids, attached.id)
		}
	}
	return c.print(ids)
}

func (s *session) storageGet(c *call) error {
	i := slices.IndexFunc(s.unit.storage, func(attached storage) bool { return attached.id == c.flag("s") })
	switch {
	case i < 0:
		return fmt.Errorf("storage %q not found", c.flag("s"))
	case c.args[0] != "location":
		return fmt.Errorf("invalid storage attribute %q", c.args[0])
	}
	return c.print(s.unit.storage[i].location)
}

func printed(status juju.Status) object {
	return object{"status": status.State, "message": status.Message, "status-data": object{}}
}

func (s *session) statusGet(c *call) error {
	switch {
	case !c.is("include-data"):
		return errors.New("jujutest prints a status only with --include-data")
	case !c.is("application"):
		if s.status == nil {
			s.status = new(s.unit.Status)
		}
		return c.print(printed(*s.status))
	case !s.unit.IsLeader():
		return fmt.Errorf("finding application status: %w", errNotLeader)
	}
	application, units := printed(s.unit.Application.Status), object{}
	for _, u := range s.unit.Application.Units() {
		units[string(u.Name)] = printed(u.Status)
	}
	application["units"] = units
	return c.print(object{"application-status": application})
}

func (s *session) statusSet(c *call) error {
	status := juju.Status{State: juju.State(c.args[0]), Message: c.args[1]}
	switch {
	case !slices.Contains([]string{"maintenance", "blocked", "waiting", "active"}, c.args[0]):
		return fmt.Errorf("invalid status %q", c.args[0])
	case !c.is("application"):
		s.unit.Status = status
	case !s.unit.IsLeader():
		return errNotLeader
	default:
		s.unit.Application.Status = status
	}
	return nil
}

func goalUnits(a *Application) object {
	units := object{}
	for _, u := range a.Units() {
		if units[string(u.Name)] = (object{"status": u.Status.State}); u.dying {
			units[string(u.Name)] = object{"status": "dying"}
		}
	}
	return units
}

func (s *session) goalState(c *call) error {
	relations := map[string]object{}
	for _, r := range s.unit.model.relations {
		near, far, takesPart := r.sides(s.unit.Application)
		if !takesPart || r.peer() || !r.exists() || r.offered == near.application {
			continue
		}
		related, name := goalUnits(far.application), far.application.Name
		if r.offered != nil {
			related, name = object{}, "admin/"+far.application.Home.Name+"."+name
		}
		related[name] = object{"status": "joined"}
		maps.Copy(related, relations[near.endpoint])
		relations[near.endpoint] = related
	}
	return c.print(object{"units": goalUnits(s.unit.Application), "relations": relations})
}

func (u *Unit) addresses(endpoint string) []juju.Address {
	if bound, own := u.Machine.Bindings[endpoint]; own {
		return bound
	}
	return u.Machine.Addresses
}

func (s *session) networkGet(c *call) error {
	addresses := s.unit.addresses(c.args[0])
	if !s.unit.Application.Charm.binds(c.args[0]) || len(addresses) == 0 {
		return fmt.Errorf("no network config found for binding %q", c.args[0])
	}
	var devices []object
	var ingress []string
	for _, address := range addresses {
		ingress = append(ingress, address.Addr.String())
		network := netip.PrefixFrom(address.Addr, 24).Masked()
		if address.Floating {
			network = netip.PrefixFrom(address.Addr, address.Addr.BitLen())
		}
		devices = append(devices, object{"interface-name": address.Interface, "addresses": []object{{"value": address.Addr, "cidr": network, "hostname": ""}}})
	}
	return c.print(object{"bind-addresses": devices, "ingress-addresses": ingress})
}

func (s *session) unitGet(c *call) error {
	if c.args[0] != "public-address" || s.unit.Machine.Public == "" {
		return fmt.Errorf("%s not found", c.args[0])
	}
	return c.print(s.unit.Machine.Public)
}

func (s *session) openedPorts(c *call) error { return c.print(append([]juju.PortRange{}, s.ports...)) }

func (s *session) openPort(c *call) error {
	port := juju.PortRange(c.args[0])
	low, high, protocol := bounds(port)
	if low < 1 || high < low || high > 65535 || protocol != "tcp" && protocol != "udp" {
		return fmt.Errorf("invalid port range %q", port)
	}
	for _, open := range s.ports {
		switch from, to, its := bounds(open); {
		case open == port:
			return nil
		case its == protocol && from <= high && low <= to:
			return fmt.Errorf("cannot open %s: port range conflicts with %s", port, open)
		}
	}
	s.ports = append(s.ports, port)
	return nil
}

func (s *session) closePort(c *call) error {
	s.ports = slices.DeleteFunc(s.ports, func(open juju.PortRange) bool { return string(open) == c.args[0] })
	return nil
}

// bounds returns zeros for a range that does not parse.
func bounds(port juju.PortRange) (low, high int, protocol string) {
	numbers, protocol, _ := strings.Cut(string(port), "/")
	first, last, isRange := strings.Cut(numbers, "-")
	low, _ = strconv.Atoi(first)
	if high = low; isRange {
		high, _ = strconv.Atoi(last)
	}
	return low, high, protocol
}

func inAction(run func(*session, *call) error) func(*session, *call) error {
	return func(s *session, c *call) error {
		if !s.action {
			return errors.New("not running an action")
		}
		return run(s, c)
	}
}

func (s *session) actionGet(c *call) error { return c.print(s.params) }

func (s *session) actionLog(c *call) error {
	s.Progress = append(s.Progress, strings.Join(c.args, " "))
	return nil
}

func (s *session) actionFail(c *call) error {
	s.Failure = c.args[0]
	return nil
}

func (s *session) actionSet(c *call) error {
	results := juju.Results{}
	for _, arg := range c.args {
		key, value, ok := strings.Cut(arg, "=")
		if !ok {
			return fmt.Errorf("argument %q must be of the form key...=value", arg)
		}
		for part := range strings.SplitSeq(key, ".") {
			if !charm.GetActionNameRule().MatchString(part) || slices.Contains([]string{"stdout", "stderr", "stdout-encoding", "stderr-encoding"}, part) {
				return fmt.Errorf("key %q is malformed or reserved", part)
			}
		}
		results[key] = value
	}
	maps.Copy(s.Results, results)
	return nil
}
