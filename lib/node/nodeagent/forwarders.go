package nodeagent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"

	"leadline/lib/agent"
	"leadline/lib/agent/agentapi"
	"leadline/lib/base/loop"
	"leadline/lib/base/reason"
	"leadline/lib/machine/diagnose"
	"leadline/lib/machine/probe"
)

// askForwarders tries the name servers that the options give CoreDNS. It blocks for a zone with none that answers, and else only notes them.
func askForwarders(all []agentapi.Forwarders) agent.Work {
	const roundEvery = 15 * time.Second
	var verdict loop.Guarded[agentapi.Check]
	return agent.Work{
		Report: func(report *agentapi.Report) { report.Forwarders = verdict.Get() },
		Run: func(ctx context.Context) {
			loop.Repeat(ctx, func() time.Duration {
				causes := make([]*reason.Reason, len(all))
				var asking sync.WaitGroup
				for i, forwarders := range all {
					asking.Go(func() { causes[i] = judgeForwarders(ctx, forwarders) })
				}
				asking.Wait()
				if verdict.Set(agentapi.Found(causes...)); len(verdict.Get().Causes) > 0 {
					return loop.Calm
				}
				return roundEvery
			})
		},
	}
}

func judgeForwarders(ctx context.Context, f agentapi.Forwarders) *reason.Reason {
	var first *reason.Reason
	answering := 0
	for _, server := range f.Servers {
		err := askForwarder(ctx, server, f.Name)
		if err == nil {
			answering++
			continue
		}
		first = cmp.Or(first, reason.Blocked(diagnose.CodeForwarder, "name server %s for %s %v", server, cmp.Or(f.Name, "outside names"), err).
			WithFix("mend it, or option %s", f.Option))
	}
	if first != nil && answering > 0 {
		return first.At(reason.LevelNote)
	}
	return first
}

// askForwarder asks for the zone's own name, and for one that is reserved to exist nowhere if there is no zone.
func askForwarder(ctx context.Context, server netip.AddrPort, zone string) error {
	const tries, patience = 3, 1500 * time.Millisecond
	ask := func() (probe.Answer, error) {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		conn, err := new(net.Dialer).DialUDP(ctx, "udp4", netip.AddrPort{}, server)
		if err != nil {
			return probe.Answer{}, err
		}
		defer conn.Close()
		return probe.Ask(ctx, conn, cmp.Or(zone, "leadline.invalid"))
	}
	for range tries {
		// A server that cannot reach others may fail on this name, and still know the ones that matter.
		if answer, err := ask(); answer.Code == "REFUSED" && zone != "" {
			return fmt.Errorf("says %s", answer.Code)
		} else if err == nil {
			return nil
		}
	}
	return errors.New("does not answer")
}
