package access

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"

	"leadline/lib/base/pki"
	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
	"leadline/lib/kube"
	"leadline/lib/kube/users"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// masters run what the master charm does with the ledger, against one API.
type masters struct {
	*jujutest.Model
	t       *testing.T
	app     *jujutest.Application
	api     *fake.Clientset
	era     string
	now     time.Time
	founded bool
	// rules and advice are from each unit's last hook.
	rules  map[*jujutest.Unit]string
	advice error
}

func newMasters(t *testing.T) *masters {
	return &masters{Model: jujutest.NewModel(t), t: t, api: fake.NewSimpleClientset(), era: "1", now: time.Now()}
}

func (m *masters) open(ctx context.Context, hook *juju.Hook) *Editor {
	peers := must(hook.Relations(ctx, "cluster"))
	if len(peers) == 0 {
		return nil
	}
	return must(Open(ctx, hook, peers[0], m.now, func() (bool, error) { return m.founded, nil }))
}

// deploy replaces the application, if there is one, by another of two units.
func (m *masters) deploy(name string) {
	for _, u := range m.Units() {
		u.Vanish()
	}
	m.rules = map[*jujutest.Unit]string{}
	charm := jujutest.ParseCharm(m.t, "name: master\npeers: {cluster: {interface: peers}}", "", "")
	m.app = m.Deploy(name, charm, func(ctx context.Context, u *jujutest.Unit, hook *juju.Hook) error {
		editor := m.open(ctx, hook)
		if editor == nil {
			return nil
		}
		if u.IsLeader() {
			cluster := Cluster{Client: m.api, Era: m.era, PlainNodes: func(context.Context) ([]string, error) { return []string{"system:node:old"}, nil }}
			m.advice = editor.Advice(must(editor.Review(ctx, cluster)))
			must(0, editor.SaveCopy(ctx, cluster))
		}
		m.rules[u] = fmt.Sprint(editor.Rules())
		return editor.Save(ctx)
	})
	m.app.AddUnit()
	m.app.AddUnit()
	m.Settle()
}

// record is an action on the unit that does not lead.
func (m *masters) record(grant Grant) {
	m.app.Units()[1].Exec(func(ctx context.Context, hook *juju.Hook) error { return m.open(ctx, hook).Record(ctx, grant) })
	m.settle()
}

func (m *masters) settle() {
	for _, u := range m.app.Units() {
		u.Fire("update-status")
	}
	m.Settle()
}

func (m *masters) addAccount(name string) Grant {
	must(m.api.CoreV1().ServiceAccounts(users.Namespace).Create(m.t.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{
		Name: name, UID: types.UID("uid-" + name), Annotations: map[string]string{kube.Prefix + "user": name},
	}}, metav1.CreateOptions{}))
	return Grant{Kind: Token, ID: "uid-" + name, Name: name}
}

// snapshot returns the function that restores it.
func (m *masters) snapshot() (restore func()) {
	accounts := must(m.api.CoreV1().ServiceAccounts("").List(m.t.Context(), metav1.ListOptions{}))
	copies := must(m.api.CoreV1().ConfigMaps("").List(m.t.Context(), metav1.ListOptions{}))
	return func() { m.api, m.era = fake.NewSimpleClientset(accounts, copies), m.era+"+" }
}

// wantIn checks, on every master, which of the IDs that the tests use are let in.
func (m *masters) wantIn(want ...string) {
	m.t.Helper()
	for _, u := range m.app.Units() {
		got := slices.DeleteFunc([]string{"admin", "admin:cy", "uid-al", "uid-bo"}, func(id string) bool { return !strings.Contains(m.rules[u], " "+id+" ") })
		if !slices.Equal(got, want) || !strings.Contains(m.rules[u], "{users ") || !strings.Contains(m.rules[u], "{admins ") {
			m.t.Fatalf("%s lets in %q, want %q: %s", u.Name, got, want, m.rules[u])
		}
	}
}

func (m *masters) wantAdvice(want string) {
	m.t.Helper()
	if got := fmt.Sprint(m.advice); !strings.Contains(got, want) {
		m.t.Errorf("the advice is %q, want %q", got, want)
	}
}

func revoked(grant Grant) Grant {
	grant.Revoked = true
	return grant
}

// withPeople returns a cluster with two users and an administrator.
func withPeople(t *testing.T) (m *masters, al, cy Grant) {
	m = newMasters(t)
	m.deploy("master")
	m.wantIn()
	al, cy = m.addAccount("al"), Grant{Kind: Admin, ID: "admin:cy", Ends: m.now.Add(pki.Life)}
	for _, grant := range []Grant{al, m.addAccount("bo"), cy} {
		m.record(grant)
	}
	m.wantIn("admin:cy", "uid-al", "uid-bo")
	return m, al, cy
}

func TestARevocationOutlivesARestore(t *testing.T) {
	m, al, cy := withPeople(t)
	restore := m.snapshot()
	m.record(revoked(al))
	m.record(revoked(cy))
	restore()
	m.settle()
	m.wantIn("uid-bo")
	if left := must(users.List(t.Context(), m.api)); len(left) != 1 || m.advice != nil {
		t.Errorf("the accounts are %v, with the advice %v", left, m.advice)
	}
	if pending := m.app.Peers("cluster").Data("master/1")[string(pendingKey)]; pending != "" {
		t.Errorf("still pending: %s", pending)
	}
}

func TestDeletingAnAccountRevokesButARestoreDoesNot(t *testing.T) {
	m, _, _ := withPeople(t)
	undo := m.snapshot()
	must(0, m.api.CoreV1().ServiceAccounts(users.Namespace).Delete(t.Context(), "al", metav1.DeleteOptions{}))
	m.settle()
	m.api, m.era = fake.NewSimpleClientset(), "before the users"
	m.settle()
	undo()
	m.settle()
	m.wantIn("admin:cy", "uid-bo")
}

func TestANewMasterApplicationTakesTheLedgerOver(t *testing.T) {
	m, al, _ := withPeople(t)
	m.record(revoked(al))
	m.deploy("again")
	m.wantIn("admin:cy", "uid-bo")
}

func TestRestoredDataAloneLetsNobodyIn(t *testing.T) {
	for name, move := range map[string]func(*masters){
		"new model":       func(m *masters) { m.Model, m.era = jujutest.NewModel(m.t), "1"; m.UUID = "another" },
		"new application": func(*masters) {},
	} {
		t.Run(name, func(t *testing.T) {
			m, al, _ := withPeople(t)
			restore := m.snapshot()
			m.record(revoked(al))
			restore()
			move(m)
			m.deploy("again")
			m.wantIn()
			m.wantAdvice("restored user al is suspended")
		})
	}
}

func TestARefreshKeepsTokensAndEndsTheOldCertificates(t *testing.T) {
	m := newMasters(t)
	m.founded = true
	m.addAccount("al")
	m.deploy("master")
	m.wantIn("admin", "uid-al")
	m.wantAdvice("old admin kubeconfigs end on " + m.now.Add(oldAdminsGrace).UTC().Format(time.DateOnly))
	if rules := m.rules[m.app.Leader()]; !strings.Contains(rules, " system:node:old ") {
		t.Errorf("a node's certificate from before is refused: %s", rules)
	}
	m.now = m.now.Add(oldAdminsGrace)
	m.settle()
	m.wantIn("uid-al")
	m.wantAdvice("show the token of al")
}

func TestTheLeaderMakesADamagedLedgerAnew(t *testing.T) {
	m, _, _ := withPeople(t)
	m.app.Peers("cluster").Set("master", map[string]string{string(LedgerKey): "{"})
	m.app.Leader().Fire("update-status")
	m.settle()
	m.wantIn("admin:cy", "uid-al", "uid-bo")
}

func TestGrowthIsBounded(t *testing.T) {
	now := time.Now()
	editor := Editor{hook: &juju.Hook{}, now: now}
	for i := range 1000 {
		editor.merge(Grant{Kind: Token, ID: fmt.Sprint("gone", i), Revoked: true}, Grant{Kind: Admin, ID: fmt.Sprintf("%0265d", i)})
		editor.Remove(Removal{Holder: Holder(fmt.Sprint(i)), At: now.Add(-time.Duration(i%2) * 2 * pki.Life)})
	}
	editor.trim(now)
	if _, latest := editor.Find("gone999"); len(editor.Grants) != 1000+mostRevoked || !latest || len(editor.Removals) != 500 {
		t.Errorf("%d grants and %d removals are left", len(editor.Grants), len(editor.Removals))
	}
	for _, rule := range editor.Rules() {
		if slices.ContainsFunc(rule.Conditions, func(c string) bool { return len(c) > 100_000 }) {
			t.Errorf("rule %s is too long for CEL", rule.Name)
		}
	}
}

func TestClosingConnectionsSparesTheListener(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("only root may close a connection")
	}
	listener := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	defer listener.Close()
	address := netip.MustParseAddrPort(listener.Addr().String())
	client := must(new(net.Dialer).DialContext(t.Context(), "tcp", address.String()))
	defer client.Close()
	defer must(listener.Accept()).Close()
	found := must(ConnectionsFrom(address.Addr(), address.Port()))
	for range 2 {
		if err := found.Close(); errors.Is(err, errors.ErrUnsupported) {
			t.Skip("this kernel cannot close a connection")
		} else if err != nil || len(found) != 1 {
			t.Fatalf("closing %d connections: %v", len(found), err)
		}
	}
	must(0, client.SetReadDeadline(time.Now().Add(time.Second)))
	if _, err := client.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("the client got %v", err)
	}
	must(0, must(new(net.Dialer).DialContext(t.Context(), "tcp", address.String())).Close())
}
