package controlplane

import (
	"fmt"
	"net/netip"

	"leadline/lib/base/options"
	"leadline/lib/charm/unit"
)

// The options that give addresses by which the cluster is reached from outside.
const (
	APIAddressOption = "api-vip"
	PoolOption       = "load-balancer-cidrs"
)

func (o Options) parseFrontDoor(p *unit.Parser, s *Settings) {
	s.APIAddress = unit.Option(p, APIAddressOption, o.APIAddress, options.Address)
	s.Pool = unit.Option(p, PoolOption, o.Pool, options.ParsePool)
	for _, inside := range []struct {
		option string
		prefix netip.Prefix
	}{{"pod-cidr", s.Identity.PodRange}, {"service-cidr", s.Identity.ServiceRange}} {
		if inside.prefix.Contains(s.APIAddress) {
			p.Check(APIAddressOption, fmt.Errorf("%s is in %s: choose one on the masters' network", s.APIAddress, inside.option))
		}
		if s.Pool.Overlaps(inside.prefix) {
			p.Check(PoolOption, fmt.Errorf("it overlaps %s %s: choose a range on the workers' network", inside.option, inside.prefix))
		}
	}
	if s.Pool.Contains(s.APIAddress) {
		p.Check(PoolOption, fmt.Errorf("it holds %s %s: leave that out", APIAddressOption, s.APIAddress))
	}
}
