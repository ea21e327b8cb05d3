package controlplane

import (
	"context"
	"net/netip"
	"slices"
	"strings"

	"leadline/lib/base/disk"
	"leadline/lib/base/options"
	"leadline/lib/charm/unit"
	"leadline/lib/controlplane/outside"
	"leadline/lib/interfaces/control"
)

// PublicHost returns the address or name by which this master is known outside. Juju goes on giving a machine's first
// address after it has moved. Unlike one that a cloud translates, that has once been the machine's own.
func PublicHost(ctx context.Context, u *unit.Unit) (string, error) {
	public, err := u.PublicAddress(ctx)
	addr, notAddress := netip.ParseAddr(public)
	if err != nil || notAddress != nil {
		return public, err
	}
	binding, err := u.Bind(ctx, control.Endpoint)
	if err != nil {
		return "", err
	}
	mark := u.Paths.State("own-addresses", addr.String())
	if addr == binding.Addr || slices.Contains(binding.Others, addr) {
		return public, disk.Write(mark, nil, disk.Private)
	}
	if disk.Exists(mark) {
		return binding.Addr.String(), nil
	}
	return public, nil
}

// OwnName is a name of the API that every master has, for a cluster that has been given none.
func OwnName(u *unit.Unit) string { return u.Unit.Application() + "." + u.Model }

// OutsideCertificate describes the one from an organisation's CA. The API chooses it by the name that a client asks for, or else by
// the address at which it was called. Pods and nodes call a master's own address and ask for no name, so only a virtual one can have it.
func OutsideCertificate(u *unit.Unit, settings Settings, id control.Identity, public string) outside.Certificate {
	machine, _ := options.Hosts(public) // Some providers give a public name that no certificate can hold.
	var names, wildcards []string
	for _, host := range slices.Concat(settings.Outside, settings.ExtraHosts, machine) {
		switch _, notAddress := netip.ParseAddr(host); {
		case notAddress == nil || slices.Contains(slices.Concat(insideHosts(id), names, wildcards), host):
		case strings.HasPrefix(host, "*"):
			wildcards = append(wildcards, host)
		default:
			names = append(names, host)
		}
	}
	if len(names) == 0 {
		names = []string{OwnName(u)}
	}
	if names = append(names, wildcards...); settings.APIAddress.IsValid() {
		names = append(names, settings.APIAddress.String())
	}
	return outside.Certificate{Paths: u.Paths, Names: names, Now: u.Now()}
}
