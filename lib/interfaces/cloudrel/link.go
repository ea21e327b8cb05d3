package cloudrel

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"os"
	"slices"

	"leadline/lib/base/flags"
	"leadline/lib/base/reason"
	"leadline/lib/juju"
)

// Link is a master's, a worker's or an etcd unit's end of the relation during one hook.
type Link struct {
	// Offer is the zero value without an integrator.
	Offer Offer

	relations []juju.Relation
}

// Read returns the step that reads the integrator's offer. While that cannot be read the last good
// one serves. With none, the flags that need this step do not run.
func Read(hook *juju.Hook) func(context.Context) (Link, error) {
	return func(ctx context.Context) (l Link, err error) {
		if l.relations, err = hook.Relations(ctx, Endpoint); err != nil || len(l.relations) == 0 {
			return l, err
		}
		integrator, err := l.relations[0].RemoteApplication(ctx)
		if err != nil {
			return l, err
		}
		var found bool
		if l.Offer, found, err = OfferKey.Read(ctx, l.relations[0].Application(integrator)); found {
			return l, flags.Usable(err)
		}
		return l, err
	}
}

// Consult tells the integrator what the unit needs and what fails. It returns
// the cause, or the cloud's rule behind it if the integrator has found one.
func (l Link) Consult(ctx context.Context, request Request, cause *reason.Reason) *reason.Reason {
	// A hook that could not work out its flows takes back none.
	if len(l.relations) == 0 || len(request.Listens) == 0 || request.Validate() != nil {
		return cause
	}
	if cause != nil {
		said, _, _ := RequestKey.Read(ctx, l.relations[0].Mine()) // Write tells of what is wrong with it.
		request.Cluster = cmp.Or(request.Cluster, said.Cluster)
		request.Listens, request.Calls = filledIn(request.Listens, said.Listens), filledIn(request.Calls, said.Calls)
	}
	request.Hostname, _ = os.Hostname() // The address alone finds most machines.
	request.MACs = hardwareAddresses(request.Addresses())
	if silence(cause) {
		request.Trouble = cause.Summary
	}
	if err := RequestKey.Write(ctx, l.relations[0].Mine(), request); err != nil && cause == nil {
		return reason.Of(err)
	}
	return l.Offer.Explain(request, cause)
}

// filledIn adds the earlier flows of each purpose that a hook has not got to, and keeps their order.
func filledIn(flows, earlier []Flow) []Flow {
	filled := slices.DeleteFunc(slices.Clone(earlier), func(old Flow) bool {
		return !slices.Contains(flows, old) && slices.ContainsFunc(flows, func(flow Flow) bool { return flow.Purpose == old.Purpose })
	})
	return append(filled, slices.DeleteFunc(slices.Clone(flows), func(flow Flow) bool { return slices.Contains(earlier, flow) })...)
}

func hardwareAddresses(addrs []netip.Addr) map[netip.Addr]string {
	macs := map[netip.Addr]string{}
	devices, _ := net.Interfaces()
	for _, device := range devices {
		held, _ := device.Addrs()
		for _, text := range held {
			if prefix, err := netip.ParsePrefix(text.String()); err == nil && slices.Contains(addrs, prefix.Addr()) {
				macs[prefix.Addr()] = device.HardwareAddr.String()
			}
		}
	}
	return macs
}
