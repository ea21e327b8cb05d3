package probe

import (
	"context"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"leadline/lib/base/disk"
	"leadline/lib/base/pki"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// certify returns the files of a new CA and of its certificate for a host.
func certify(t *testing.T, host string, issued time.Time) pki.Files {
	t.Helper()
	dir := t.TempDir()
	files := pki.Files{CA: filepath.Join(dir, "ca"), Cert: filepath.Join(dir, "cert"), Key: filepath.Join(dir, "key")}
	ca := must(pki.NewAuthority("test", issued))
	if err := ca.Ensure(files.Cert, files.Key, pki.Identity{Name: "server", Hosts: []string{host}}, issued); err != nil {
		t.Fatal(err)
	}
	if err := disk.Write(files.CA, []byte(ca.Cert), disk.Public); err != nil {
		t.Fatal(err)
	}
	return files
}

func targetAt(addr net.Addr) Target {
	at := netip.MustParseAddrPort(addr.String())
	return Target{Addr: at.Addr(), Port: at.Port()}
}

// serve starts an HTTPS server whose clock is off by skew, and whose /readyz passes.
func serve(t *testing.T, files pki.Files, skew time.Duration) Target {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Date", time.Now().Add(skew).UTC().Format(http.TimeFormat))
		if r.URL.Path != "/readyz" {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
	server.TLS, server.Config.ErrorLog = must(files.TLS()), log.New(t.Output(), "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	target := targetAt(server.Listener.Addr())
	target.TLS, target.Path = pki.Files{CA: files.CA}, "/readyz"
	return target
}

// mute returns a port at which the kernel accepts connections that nobody reads.
func mute(t *testing.T, address string) Target {
	listener := must(new(net.ListenConfig).Listen(t.Context(), "tcp4", address))
	t.Cleanup(func() { _ = listener.Close() })
	return targetAt(listener.Addr())
}

// closed returns a port at which nothing listens: a connection of the test's own holds it.
func closed(t *testing.T) Target {
	target := mute(t, "127.0.0.1:0")
	conn := must(new(net.Dialer).DialContext(t.Context(), "tcp4", target.AddrPort().String()))
	t.Cleanup(func() { _ = conn.Close() })
	return targetAt(conn.LocalAddr())
}

func TestProbeOfAServer(t *testing.T) {
	files := certify(t, "127.0.0.1", time.Now())
	for name, c := range map[string]struct {
		path string
		skew time.Duration
		want Observation
	}{
		"handshake only":   {"", 0, Observation{Outcome: OK}},
		"ready":            {"/readyz", 0, Observation{Outcome: OK, Ready: true}},
		"not ready":        {"/failing", 0, Observation{Outcome: OK}},
		"a little off":     {"/readyz", 40 * time.Second, Observation{Outcome: OK, Ready: true}},
		"its clock behind": {"/readyz", -5 * time.Minute, Observation{Outcome: OK, Ready: true, Ahead: 5 * time.Minute}},
		"its clock ahead":  {"/readyz", 2 * time.Hour, Observation{Outcome: OK, Ready: true, Ahead: -2 * time.Hour}},
	} {
		target := serve(t, files, c.skew)
		target.Path, c.want.Route = c.path, RouteTo(target.Addr)
		if got := Probe(t.Context(), target); got != c.want || got.Route.Interface != "lo" {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestFailedHandshakeReadsTheSameEachTime(t *testing.T) {
	foreign := serve(t, certify(t, "127.0.0.1", time.Now()), 0)
	foreign.TLS.CA = certify(t, "127.0.0.1", time.Now()).CA
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	plain := targetAt(server.Listener.Addr())
	plain.TLS = foreign.TLS
	for want, target := range map[string]Target{
		"unknown authority": foreign,
		"not 127.0.0.1":     serve(t, certify(t, "192.0.2.1", time.Now()), 0),
		"has expired":       serve(t, certify(t, "127.0.0.1", time.Now().Add(-2*pki.Life)), 0),
		"look like a TLS":   plain,
	} {
		got := Probe(t.Context(), target)
		if got.Outcome != TLSFailed || !strings.Contains(got.Error, want) || strings.Contains(got.Error, "current time") || got != Probe(t.Context(), target) {
			t.Errorf("got %+v, want a steady TLS failure with %q", got, want)
		}
	}
}

func TestRefusalComesWithEvidence(t *testing.T) {
	target := closed(t)
	if got := Probe(t.Context(), target); got.Outcome != Refused || got.HostAnswers || got.OtherAddr.IsValid() {
		t.Errorf("got %+v, want a bare refusal", got)
	}
	other := mute(t, netip.AddrPortFrom(netip.MustParseAddr("127.0.0.3"), target.Port).String())
	target.OtherPorts, target.OtherAddrs = []uint16{closed(t).Port}, []netip.Addr{target.Addr, other.Addr}
	if got := Probe(t.Context(), target); got.Outcome != Refused || !got.HostAnswers || got.OtherAddr != other.Addr {
		t.Errorf("got %+v, want a host that answers, and serves at %s", got, other.Addr)
	}
}

func TestSilentServerStalls(t *testing.T) {
	target := mute(t, "127.0.0.1:0")
	if got := Probe(t.Context(), target); got.Outcome != OK {
		t.Errorf("without TLS: got %+v", got)
	}
	target.TLS = certify(t, "127.0.0.1", time.Now())
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	if got := Probe(ctx, target); got.Outcome != Stalled || got.PathMTU != 0 {
		t.Errorf("got %+v, want a stall that blames no packet size", got)
	}
	if !acknowledged(t.Context(), target.AddrPort(), 1500) || acknowledged(t.Context(), closed(t).AddrPort(), 1500) {
		t.Error("want a segment acknowledged by a listener only")
	}
	if got := pathMTU(t.Context(), target.AddrPort(), Route{}.MTU); got != 0 {
		t.Errorf("with no route the path's MTU is %d", got)
	}
}

func TestICMPCodes(t *testing.T) {
	for code, want := range map[byte]Outcome{0: NoRoute, 1: HostDown, 3: Refused, 10: Prohibited, 13: Prohibited} {
		if got := unreachable(code); got != want {
			t.Errorf("code %d: got %s, want %s", code, got, want)
		}
	}
}
