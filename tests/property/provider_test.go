package property

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"leadline/lib/base/disk"
	"leadline/lib/base/pki"
	"leadline/lib/charm/unit/unittest"
	"leadline/lib/controlplane"
	"leadline/lib/interfaces/tlscerts"
	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
)

// provider plays a charm that provides tls-certificates.
type provider struct {
	*world
	relation *jujutest.Relation
	ca       pki.Authority
}

func (w *world) addProvider() *provider {
	charm := w.t.TempDir()
	must(0, disk.Write(filepath.Join(charm, "metadata.yaml"), []byte("{name: vault, summary: s, description: d, provides: {certificates: {interface: tls-certificates}}}"), disk.Public))
	vault := w.Model.Model.Deploy("vault", jujutest.ReadCharm(w.t, charm), func(context.Context, *jujutest.Unit, *juju.Hook) error { return nil })
	vault.AddUnit()
	return &provider{w, w.Integrate(vault, w.masters.Application), must(pki.NewAuthority("organisation", w.Now))}
}

// request returns a master's, whose form must be that of the interface's schema.
func (p *provider) request(u *unittest.Unit) pki.PEM {
	p.t.Helper()
	var requests []struct {
		Request pki.PEM `json:"certificate_signing_request"`
		CA      *bool   `json:"ca"`
	}
	must(0, json.Unmarshal([]byte(value{p.relation, string(u.Name), "certificate_signing_requests"}.text()), &requests))
	if len(requests) != 1 || requests[0].CA == nil || *requests[0].CA {
		p.t.Fatalf("%s asks for %v", u.Name, requests)
	}
	return requests[0].Request
}

// answer signs each master's request, with a change to the answer.
func (p *provider) answer(change func(*tlscerts.Answer)) {
	var answers []tlscerts.Answer
	for _, u := range p.staying(p.masters) {
		request := p.request(u)
		cert := must(p.ca.Sign("", pki.Identity{Name: "api", Hosts: must(request.Request()).DNSNames}, request, p.Now))
		answer := tlscerts.Answer{Request: request + "\n", Certificate: cert, CA: p.ca.Cert, Chain: []pki.PEM{p.ca.Cert, cert}}
		change(&answer)
		answers = append(answers, answer)
	}
	p.say("certificates", string(must(json.Marshal(answers))))
}

func (p *provider) say(key, text string) {
	value{p.relation, "vault", key}.set(text)
	p.pass(0)
}

func (p *provider) pass(period time.Duration) {
	p.Now = p.Now.Add(period)
	for _, u := range p.Units() {
		u.Queue("update-status")
	}
	p.Settle()
}

func TestTheAPIFollowsAProviderOfCertificates(t *testing.T) {
	t.Parallel()
	w := running(t, 1, 2, 0, 0)
	w.masters.Configure(jujutest.Values{"extra_sans": "k8s.example.org kubernetes 10.9.9.9"})
	p, master := w.addProvider(), w.staying(w.masters)[0]
	wantServed := func(want bool) {
		t.Helper()
		process, _ := master.Daemon.Process(controlplane.APIServer)
		if got := slices.ContainsFunc(process.Command, func(arg string) bool { return strings.HasSuffix(arg, "outside.key:k8s.example.org") }); got != want {
			t.Errorf("after %q the API server runs as %v", w.story[len(w.story)-1], process.Command)
		}
	}
	w.Settle()
	master.WantStatus(juju.Waiting, "vault has yet to certify k8s.example.org")
	p.say("request_errors", fmt.Sprintf(`[{"csr": %q, "error": {"code": 102, "message": "domain not allowed"}}]`, p.request(master)))
	master.WantStatus(juju.Blocked, "vault refuses to certify k8s.example.org: domain not allowed")
	p.answer(func(a *tlscerts.Answer) { a.Certificate = p.ca.Cert })
	master.WantStatus(juju.Blocked, "is of no use: it is for another key")
	wantServed(false)

	p.answer(func(*tlscerts.Answer) {})
	w.converge()
	wantServed(true)
	starts, first := master.Daemon.Starts(controlplane.APIServer), p.request(master)
	p.say("certificates", "[")
	master.WantStatus(juju.Blocked, "the data of vault is malformed")
	p.answer(func(a *tlscerts.Answer) { a.Revoked = true })
	p.pass(time.Minute)
	second := p.request(master)
	p.answer(func(*tlscerts.Answer) {})
	if second == first || master.Daemon.Starts(controlplane.APIServer) != starts {
		t.Error("a revocation brings no new request, or something has restarted the API server")
	}

	p.pass(pki.RenewAfter + time.Hour)
	if w.converge(); p.request(master) == second {
		t.Error("no renewal is asked for")
	}
	wantServed(true)
	p.pass(pki.Life / 3)
	master.WantStatus(juju.Waiting, "vault has yet to certify")
	wantServed(false)
	w.wantNoLeak()
}
