package agent

import (
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/loop"
	"leadline/lib/base/pki"
)

// member stands in for one of etcd's. It says its name, and is ready unless it is cut off.
type member struct {
	*httptest.Server
	at     netip.AddrPort
	cutOff atomic.Bool
	checks atomic.Int32
}

func newMember(t *testing.T, name string) *member {
	m := new(member)
	m.Server = httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/readyz" {
			if m.checks.Add(1); m.cutOff.Load() {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		}
		_, _ = io.WriteString(w, name)
	}))
	t.Cleanup(m.Close)
	m.at = m.Listener.Addr().(*net.TCPAddr).AddrPort()
	return m
}

func TestTheAPIServerStaysOnMembersThatServe(t *testing.T) {
	a, b := newMember(t, "a"), newMember(t, "b")
	files := pki.Files{CA: filepath.Join(t.TempDir(), "ca.crt")}
	if err := os.WriteFile(files.CA, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	holder, at := loopback(t)
	_ = holder.Close()
	e := newEtcdBalancer(at.String())
	e.patience = 500 * time.Millisecond
	parts := e.parts()
	adopt := func(members ...netip.AddrPort) {
		for _, part := range parts {
			part.Adopt(t.Context(), agentapi.Plan{}, agentapi.Plan{Etcd: agentapi.EtcdPlan{Members: members, TLS: files}})
		}
	}
	await := func(what string, holds func() bool) {
		t.Helper()
		if !loop.NewBudget(time.Minute).Until(t.Context(), holds) {
			t.Fatal("never:", what)
		}
	}
	// Like the API server, this client keeps its connection for as long as it can.
	answerer := func() string {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+at.String(), nil)
		reply, err := a.Client().Do(request)
		if err != nil {
			return ""
		}
		defer reply.Body.Close()
		name, _ := io.ReadAll(reply.Body)
		return string(name)
	}

	adopt(a.at)
	await("the only member answers", func() bool { return answerer() == "a" })

	a.cutOff.Store(true)
	b.cutOff.Store(true)
	adopt(b.at, a.at)
	await("three checks of each", func() bool { return min(a.checks.Load(), b.checks.Load()) >= 3 })
	if got := answerer(); got != "a" {
		t.Errorf("with no member better than the first, %q answers", got)
	}

	b.cutOff.Store(false)
	await("the client moves to the member that serves", func() bool { return answerer() == "b" })
	adopt(a.at, b.at)
	if ready, _ := e.sorted(); !slices.Equal(ready, []netip.AddrPort{b.at}) {
		t.Errorf("after a new list the ready members are %v", ready)
	}
}

func TestASlowMemberKeepsItsConnections(t *testing.T) {
	for failing, want := range map[time.Duration]bool{2 * memberCheckTimeout: false, 3 * memberCheckTimeout: true} {
		slow, e := new(etcdMember), newEtcdBalancer("")
		e.members = []*etcdMember{slow, {served: time.Now()}}
		if lost := e.observe(slow, time.Now().Add(-failing), false); lost != want {
			t.Errorf("after %v of failed checks the member is given up: %t", failing, lost)
		}
	}
}
