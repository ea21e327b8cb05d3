package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/net/dns/dnsmessage"
)

// OtherResolver is the switch's second address, to which the fault resolvers-move points the machines.
const OtherResolver = "10.77.0.2"

// ServeNames runs a name server at SwitchAddress or OtherResolver until stop is
// called. It answers these names with SwitchAddress, and knows no others.
func (*Lab) ServeNames(ctx context.Context, address string, names ...string) (stop func() error, err error) {
	if address != SwitchAddress && address != OtherResolver {
		return nil, fmt.Errorf("cannot serve names at %s, which is not the switch's", address)
	}
	if err := ip(ctx, switchName, "address replace %s/24 dev br0", address); err != nil {
		return nil, err
	}
	var conn net.PacketConn
	err = inNamespace(namespacePath(switchName), func() error {
		conn, err = new(net.ListenConfig).ListenPacket(ctx, "udp", address+":53")
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("cannot serve names: %w", err)
	}
	go func() {
		query := make([]byte, ethernetMTU)
		for {
			size, client, err := conn.ReadFrom(query)
			if err != nil {
				return
			}
			if reply, err := answer(query[:size], names); err == nil {
				_, _ = conn.WriteTo(reply, client) // the client asks again
			}
		}
	}()
	return conn.Close, nil
}

func answer(query []byte, names []string) ([]byte, error) {
	var asked dnsmessage.Message
	if err := asked.Unpack(query); err != nil {
		return nil, err
	}
	if len(asked.Questions) != 1 {
		return nil, errors.New("want one question")
	}
	question := asked.Questions[0]
	reply := dnsmessage.Message{
		Header:    dnsmessage.Header{ID: asked.ID, Response: true, RecursionDesired: asked.RecursionDesired, RecursionAvailable: true},
		Questions: asked.Questions,
	}
	switch {
	case !slices.Contains(names, strings.ToLower(strings.TrimSuffix(question.Name.String(), "."))):
		reply.RCode = dnsmessage.RCodeNameError
	case question.Type == dnsmessage.TypeA:
		reply.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET, TTL: 1},
			Body:   &dnsmessage.AResource{A: netip.MustParseAddr(SwitchAddress).As4()},
		}}
	}
	return reply.Pack()
}
