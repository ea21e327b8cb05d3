package probe

import (
	"context"
	"fmt"
	"net"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

func TestAskTellsAnswersApartAndIgnoresStrays(t *testing.T) {
	for code, want := range map[dnsmessage.RCode]string{
		dnsmessage.RCodeSuccess:       "{ [10.96.0.1]} true",
		dnsmessage.RCodeNameError:     "{NXDOMAIN []} true",
		dnsmessage.RCodeRefused:       "{REFUSED []} false",
		dnsmessage.RCodeServerFailure: "{SERVFAIL []} false",
	} {
		client, server := net.Pipe()
		go func() {
			defer server.Close()
			buffer := make([]byte, 512)
			n, _ := server.Read(buffer)
			var message dnsmessage.Message
			if message.Unpack(buffer[:n]) != nil {
				return
			}
			message.Response, message.ID = true, message.ID+1
			stray, _ := message.Pack()
			message.RCode, message.ID = code, message.ID-1
			if code == dnsmessage.RCodeSuccess {
				header := dnsmessage.ResourceHeader{Name: message.Questions[0].Name, Class: dnsmessage.ClassINET}
				message.Answers = []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AResource{A: [4]byte{10, 96, 0, 1}}}}
			}
			reply, _ := message.Pack()
			for _, packet := range [][]byte{[]byte("noise"), stray, reply} {
				_, _ = server.Write(packet) // A failure shows as the client's.
			}
		}()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		answer, err := Ask(ctx, client, "kubernetes.default.svc.cluster.local")
		cancel()
		if got := fmt.Sprint(answer, answer.Resolved()); err != nil || got != want {
			t.Errorf("%v: got %s, %v; want %s", code, got, err, want)
		}
	}
}
