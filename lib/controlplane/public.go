package controlplane

import (
	"context"
	"net/netip"
	"slices"

	"leadline/lib/base/disk"
	"leadline/lib/charm/unit"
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
