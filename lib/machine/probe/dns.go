package probe

import (
	"context"
	"math/rand/v2"
	"net"
	"net/netip"
	"strings"

	"golang.org/x/net/dns/dnsmessage"
)

// DNSPort is where name servers listen.
const DNSPort = 53

// Answer is a name server's.
type Answer struct {
	// Code is such as "NXDOMAIN", and empty for success.
	Code  string
	Addrs []netip.Addr
}

// Resolved reports whether the server found out, if only that the name does not exist.
func (a Answer) Resolved() bool { return a.Code == "" || a.Code == "NXDOMAIN" }

// Ask sends one query for a name's IPv4 addresses over a UDP connection. Unlike net.Resolver,
// it reads none of this machine's settings, and tells the kinds of refusal apart.
func Ask(ctx context.Context, conn net.Conn, name string) (Answer, error) {
	fullName, err := dnsmessage.NewName(strings.TrimSuffix(name, ".") + ".")
	if err != nil {
		return Answer{}, err
	}
	query := dnsmessage.Message{
		Header:    dnsmessage.Header{ID: uint16(rand.Uint32()), RecursionDesired: true},
		Questions: []dnsmessage.Question{{Name: fullName, Type: dnsmessage.TypeA, Class: dnsmessage.ClassINET}},
	}
	packet, err := query.Pack()
	if err != nil {
		return Answer{}, err
	}
	deadline, _ := ctx.Deadline()
	if err := conn.SetDeadline(deadline); err != nil {
		return Answer{}, err
	}
	if _, err := conn.Write(packet); err != nil {
		return Answer{}, err
	}
	for buffer := make([]byte, 1500); ; {
		n, err := conn.Read(buffer)
		if err != nil {
			return Answer{}, err
		}
		var reply dnsmessage.Message
		if reply.Unpack(buffer[:n]) == nil && reply.Response && reply.ID == query.ID {
			return answerOf(reply), nil
		}
	}
}

func answerOf(reply dnsmessage.Message) (answer Answer) {
	switch reply.RCode {
	case dnsmessage.RCodeSuccess:
	case dnsmessage.RCodeNameError:
		answer.Code = "NXDOMAIN"
	case dnsmessage.RCodeRefused:
		answer.Code = "REFUSED"
	default:
		answer.Code = "SERVFAIL"
	}
	for _, record := range reply.Answers {
		if a, ok := record.Body.(*dnsmessage.AResource); ok {
			answer.Addrs = append(answer.Addrs, netip.AddrFrom4(a.A))
		}
	}
	return answer
}
