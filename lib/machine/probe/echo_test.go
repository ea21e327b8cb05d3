package probe

import (
	"bytes"
	"context"
	"encoding/hex"
	"net"
	"net/netip"
	"testing"
	"time"

	"leadline/lib/base/family"
)

const key = "the cluster's key"

func listenUDP(t *testing.T) (*net.UDPConn, netip.AddrPort) {
	conn := must(net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	t.Cleanup(func() { _ = conn.Close() })
	return conn, netip.MustParseAddrPort(conn.LocalAddr().String())
}

func send(t *testing.T, echo Echo, to netip.AddrPort, timeout time.Duration) Reply {
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	conn, _ := listenUDP(t)
	return echo.Over(ctx, conn, to)
}

func responder() Responder {
	return Responder{Key: []byte(key), Heard: func(netip.Addr, bool) Outcome { return OK }}
}

func TestResponderAnswersOnlyItsOwnKey(t *testing.T) {
	conn, at := listenUDP(t)
	go responder().Serve(conn)
	if got := send(t, Echo{Key: []byte("another")}, at, 2*resend); got.Received {
		t.Error("another cluster's echo came back")
	}
	for _, size := range []int{0, 1450, 8950} {
		if got := send(t, Echo{Key: []byte(key), Size: size}, at, time.Minute); !got.Received {
			t.Errorf("an echo of %d bytes is lost", size)
		}
	}
}

func TestEchoWaitsForTheCallBack(t *testing.T) {
	conn, at := listenUDP(t)
	asked := 0
	go Responder{Key: []byte(key), Heard: func(from netip.Addr, callBack bool) Outcome {
		if asked++; asked < 3 || !callBack || from != at.Addr() {
			return Unknown
		}
		return Timeout
	}}.Serve(conn)
	if got := send(t, Echo{Key: []byte(key), CallBack: true}, at, time.Minute); got != (Reply{Received: true, CallBack: Timeout}) {
		t.Errorf("got %+v", got)
	}
}

func TestEchoOutlastsLossAndIgnoresAnothersReply(t *testing.T) {
	const size = 1400
	conn, at := listenUDP(t)
	go func() {
		buffer := make([]byte, 1<<16)
		for try := range 3 {
			n, from, _ := conn.ReadFromUDPAddrPort(buffer)
			answer := packet{kind: reply, callBack: Refused}.seal([]byte(key), 0)
			if try == 2 && n+(family.IPv4.Header()+udpHeader) == size {
				answer = responder().answer(buffer[:n], from.Addr())
			}
			_, _ = conn.WriteToUDPAddrPort(answer, from)
		}
	}()
	if got := send(t, Echo{Key: []byte(key), Size: size}, at, 10*time.Second); got != (Reply{Received: true, CallBack: OK}) {
		t.Errorf("got %+v", got)
	}
}

func TestResponderIgnoresAllButRequests(t *testing.T) {
	request := packet{kind: plainRequest, nonce: 7}.seal([]byte(key), 64)
	bad := [][]byte{packet{kind: reply}.seal([]byte(key), 0), packet{kind: 9}.seal([]byte(key), 0)}
	for i := range request {
		flipped := bytes.Clone(request)
		flipped[i] ^= 2
		bad = append(bad, flipped, request[:i])
	}
	for _, data := range bad {
		if responder().answer(data, netip.Addr{}) != nil {
			t.Errorf("it answers %x", data)
		}
	}
}

// Nodes of two releases probe each other during a refresh.
func TestPacketOfFormat1(t *testing.T) {
	const golden = "4c45414401030801020304050607080000fab671d779905577548ec6d8650353f0"
	want := packet{kind: reply, callBack: Stalled, nonce: 0x0102030405060708}
	got, err := openPacket([]byte(key), must(hex.DecodeString(golden)))
	if sealed := hex.EncodeToString(want.seal([]byte(key), leastPacket+2)); err != nil || got != want || sealed != golden {
		t.Errorf("it opens as %+v (%v), and is sealed as %s", got, err, sealed)
	}
}

func FuzzResponder(f *testing.F) {
	f.Add([]byte("LEAD\x01\x01\x00nonce..."))
	f.Add([]byte("LEAD\x01\x02\x00nonce...and padding that is long enough for a MAC"))
	f.Fuzz(func(t *testing.T, body []byte) {
		if responder().answer(append(bytes.Clone(body), sign([]byte("another"), body)...), netip.Addr{}) != nil {
			t.Fatal("it answers another key")
		}
		request := append(bytes.Clone(body), sign([]byte(key), body)...)
		answer := responder().answer(request, netip.Addr{})
		if len(answer) > len(request) || responder().answer(answer, netip.Addr{}) != nil {
			t.Errorf("%x gets the answer %x, which is longer or would itself be answered", request, answer)
		}
	})
}
