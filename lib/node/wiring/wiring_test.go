package wiring

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
	"leadline/lib/base/repair"
	"leadline/lib/machine/firewall"
	"leadline/lib/machine/podnet"
	"leadline/lib/node/containerd"
)

const services = `:KUBE-SERVICES - [0:0]
:KUBE-SVC-A - [0:0]
:KUBE-SEP-A - [0:0]
:KUBE-POSTROUTING - [0:0]
:KUBE-MARK-MASQ - [0:0]
-A PREROUTING -j KUBE-SERVICES
-A OUTPUT -j KUBE-SERVICES
-A POSTROUTING -j KUBE-POSTROUTING
-A KUBE-POSTROUTING -j MASQUERADE
-A KUBE-MARK-MASQ -j MARK
-A KUBE-SERVICES -j KUBE-NODEPORTS
-A KUBE-SERVICES -j KUBE-SVC-A
-A KUBE-SVC-A -j KUBE-SEP-A
-A KUBE-SEP-A -j DNAT
`

// machine is a node with one pod, on which each repair works unless it is refused.
type machine struct {
	podnet.Wiring
	pod              containerd.Sandbox
	spec             corev1.Pod
	link             podnet.Link
	taken            map[netip.Addr]string
	rules, proxySays string
	refusal          error
	noRuntime        bool
	did              []string
}

func (m *machine) do(what string) error {
	if m.refusal == nil {
		m.did = append(m.did, what)
	}
	return m.refusal
}

func (*machine) ConfigFile(p layout.Paths) string {
	return p.Host(podnet.ConfigFolder, "10-ours.conflist")
}
func (m *machine) InspectPod(podnet.Pod) (podnet.Link, error)            { return m.link, nil }
func (m *machine) Addresses(layout.Paths) (map[netip.Addr]string, error) { return m.taken, nil }
func (*machine) Forget()                                                 {}

func (m *machine) Rewire(context.Context, layout.Paths, podnet.Pod) error {
	if m.refusal == nil {
		m.link, m.pod.HostPorts = podnet.Link{}, nil
	}
	return m.do("rewire")
}

func (m *machine) Reserve(_ layout.Paths, addr netip.Addr, id string) error {
	m.taken[addr] = id
	return m.do("reserve")
}

func (m *machine) Release(_ layout.Paths, addr netip.Addr) error {
	delete(m.taken, addr)
	return m.do("release " + addr.String())
}

func (m *machine) Sandboxes(context.Context) ([]containerd.Sandbox, error) {
	if m.noRuntime {
		return nil, errors.New("away")
	}
	return []containerd.Sandbox{m.pod}, nil
}

func (m *machine) Replace(context.Context, string) error {
	m.pod.Addr = netip.Addr{}
	return m.do("replace")
}

func (m *machine) Current(context.Context) (*firewall.NAT, error) {
	return firewall.ParseNAT("*nat\n:PREROUTING ACCEPT\n:OUTPUT ACCEPT\n:POSTROUTING ACCEPT\n" + m.rules)
}

func TestWhatIsMendedAndWhatIsLeft(t *testing.T) {
	addr := netip.MustParseAddr
	vpn := []corev1.Container{{SecurityContext: &corev1.SecurityContext{Capabilities: &corev1.Capabilities{Add: []corev1.Capability{"NET_ADMIN"}}}}}
	for name, test := range map[string]struct {
		damage    func(*machine)
		foreign   bool
		did, lost string
	}{
		"nothing":                  {damage: func(*machine) {}},
		"a lost link":              {damage: func(m *machine) { m.link.Outside = "gone" }, did: "rewire"},
		"a lost route":             {damage: func(m *machine) { m.link.Inside = "no route" }, did: "rewire"},
		"a VPN's own route":        {damage: func(m *machine) { m.link.Inside, m.spec.Spec.Containers = "no route", vpn }},
		"a virtual machine's link": {damage: func(m *machine) { m.link = podnet.Link{Outside: "gone", Extended: true} }, lost: "pod shop/web is cut off (gone)"},
		"a pod that is going":      {damage: func(m *machine) { m.link.Outside, m.spec.DeletionTimestamp = "gone", new(metav1.Now()) }},
		"a CNI that fails":         {damage: func(m *machine) { m.link.Outside, m.refusal = "gone", errors.New("no") }, lost: "is cut off"},
		"a lost hostPort":          {damage: func(m *machine) { m.pod.HostPorts = []podnet.HostPort{{Protocol: "tcp", PodPort: 80}} }, did: "rewire"},
		"an IPv6 hostPort":         {damage: func(m *machine) { m.pod.HostPorts = []podnet.HostPort{{Protocol: "tcp", HostIP: "::1"}} }},
		"another subnet":           {damage: func(m *machine) { m.pod.Addr = addr("10.88.0.2") }, did: "replace"},
		"another's CNI":            {damage: func(m *machine) { m.pod.Addr = addr("10.88.0.2") }, foreign: true},
		"a Job in another subnet": {
			damage: func(m *machine) { m.pod.Addr, m.spec.Spec.RestartPolicy = addr("10.88.0.2"), corev1.RestartPolicyNever }, lost: "lay outside",
		},
		"a leaked address":          {damage: func(m *machine) { m.taken[addr("10.244.1.9")], m.taken[addr("10.244.1.3")] = "dead", podnet.SandboxID }, did: "release 10.244.1.9"},
		"an address left by Multus": {damage: func(m *machine) { m.taken[addr("10.244.1.9")] = "dead" }, foreign: true, did: "release 10.244.1.9"},
		"containerd away":           {damage: func(m *machine) { m.noRuntime = true }},
		"a lost reservation":        {damage: func(m *machine) { clear(m.taken) }, did: "reserve"},
		"a proxy that cannot write": {damage: func(m *machine) { m.proxySays = "no such match" }, lost: "kube-proxy says no such match"},
		"a flushed table":           {damage: func(m *machine) { m.rules = "" }, did: "restart"},
		"a rule that stays so":      {damage: func(m *machine) { m.rules = strings.Replace(services, "-A KUBE-SEP-A -j DNAT", "", 1) }, did: "restart"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m := &machine{rules: services, taken: map[netip.Addr]string{addr("10.244.1.2"): "id"}}
				m.pod.Pod, m.spec.UID = podnet.Pod{ID: "id", Namespace: "shop", Name: "web", UID: "uid", Addr: addr("10.244.1.2")}, "uid"
				k := Keeper{
					Paths: layout.Paths{Root: t.TempDir(), Role: layout.Worker}, Network: m, Runtime: m, Tables: []Table{m},
					Spec: func(string, string) *corev1.Pod { return &m.spec }, RestartProxy: func(context.Context) error { return m.do("restart") },
					ProxyBehind: func(context.Context) bool { return m.proxySays != "" }, ProxyError: func(context.Context) string { return m.proxySays },
				}
				file := m.ConfigFile(k.Paths)
				if test.foreign {
					file = k.Paths.Host(podnet.ConfigFolder, "00-theirs.conflist")
				}
				if err := disk.Write(file, nil, disk.Public); err != nil {
					t.Fatal(err)
				}
				pass := func() string {
					lost, _ := k.Pass(t.Context(), podnet.ParseSubnets("10.244.1.0/24"))
					time.Sleep(time.Second)
					return fmt.Sprint(lost)
				}
				pass()
				test.damage(m)
				lost := pass()
				if len(m.did) > 0 {
					t.Errorf("at first sight it did %v", m.did)
				}
				for range 60 {
					lost = pass()
				}
				if did := strings.Join(m.did, ","); did != test.did || !strings.Contains(lost, test.lost) || (lost == "[]") != (test.lost == "") {
					t.Errorf("did %q and lost %s; want %q and %q", did, lost, test.did, test.lost)
				}
				repairs := len(m.did)
				if test.foreign {
					repairs = 0
				}
				if recorded := (repair.Log{Paths: k.Paths}).All(); len(recorded) != repairs {
					t.Errorf("recorded %v", recorded)
				}
			})
		})
	}
}

func TestTheProxyIsBehindOnlyIfItsLastWriteIsOld(t *testing.T) {
	const metrics = `kubeproxy_sync_proxy_rules_last_queued_timestamp_seconds{ip_family="IPv4"} %e
kubeproxy_sync_proxy_rules_last_timestamp_seconds{ip_family="IPv4"} %.9e
kubeproxy_sync_proxy_rules_last_timestamp_seconds{ip_family="IPv6"} 0`
	now := float64(time.Now().Unix())
	for times, want := range map[[2]float64]bool{{1e9, now}: false, {3e9, now + 60}: false, {3e9, now - 60}: true, {1e9, 0}: true, {0, 0}: false} {
		if got := behind(bufio.NewScanner(strings.NewReader(fmt.Sprintf(metrics, times[0], times[1])))); got != want {
			t.Errorf("queued and written at %v: %t", times, got)
		}
	}
}
