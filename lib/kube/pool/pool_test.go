package pool

import (
	"context"
	"net/netip"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"leadline/lib/base/options"
	"leadline/lib/machine/arp"
)

// site is a Network and a Source, with the nodes one and two.
type site struct {
	pool     string
	cloud    bool
	services []*corev1.Service
	// who answers ARP, besides the nodes for their own addresses.
	who                map[string][]arp.MAC
	announcer, refusal string
	silent             bool
}

func nodes() map[netip.Addr]string {
	return map[netip.Addr]string{netip.MustParseAddr("192.0.2.1"): "one", netip.MustParseAddr("192.0.2.2"): "two"}
}

func (s site) Who(addrs ...netip.Addr) (map[netip.Addr][]arp.MAC, error) {
	answers := map[netip.Addr][]arp.MAC{}
	for _, addr := range addrs {
		if answers[addr] = s.who[addr.String()]; nodes()[addr] != "" {
			answers[addr] = []arp.MAC{arp.MAC(nodes()[addr])}
		}
	}
	return answers, nil
}

func (s site) Knock(context.Context, netip.AddrPort) (bool, error) { return !s.silent, nil }
func (site) Nodes(context.Context) (map[netip.Addr]string, error)  { return nodes(), nil }
func (s site) Refusal(context.Context, *corev1.Service) string     { return s.refusal }
func (s site) Announcers(context.Context) (map[string]string, error) {
	return map[string]string{"shop/a": s.announcer}, nil
}

func service(name, address string) *corev1.Service {
	s := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}}
	s.Spec.Ports = []corev1.ServicePort{{Protocol: corev1.ProtocolTCP, Port: 80}}
	if address != "" {
		s.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: address}}
	}
	return s
}

func TestEachTroubleIsNamedOnceItLasts(t *testing.T) {
	type list = []*corev1.Service
	const first, both = "192.0.2.64", "192.0.2.64/31"
	served, waiting, classed := service("a", first), service("b", ""), service("c", "")
	classed.Spec.LoadBalancerClass = new("theirs")
	answering := func(address string, machines ...arp.MAC) map[string][]arp.MAC {
		return map[string][]arp.MAC{address: machines}
	}
	for _, test := range []struct {
		site
		want string
	}{
		{site{pool: both, services: list{served, classed}, who: answering(first, "two"), announcer: "two"}, ""},
		{site{services: list{waiting}, cloud: true}, ""},
		{site{services: list{waiting}}, "active: Service shop/b has no address"},
		{site{pool: first, services: list{served, waiting}}, "blocked: the pool is used up, and Service shop/b waits"},
		{site{pool: both, services: list{waiting}, refusal: "no such pool"}, "active: Service shop/b gets no address: no such pool"},
		{site{pool: both, who: answering("192.0.2.65", "printer")}, "blocked: load-balancer-cidrs holds 192.0.2.65, the address of the machine printer"},
		{site{pool: both, services: list{served}, who: answering(first, "two", "printer")}, "blocked: load-balancer-cidrs holds 192.0.2.64, the address of the machine printer"},
		{site{pool: both, services: list{served}, who: answering(first, "two", "one")}, "blocked: one and two both answer for 192.0.2.64"},
		{site{pool: both, services: list{served}, announcer: "two", silent: true}, "blocked: pool address 192.0.2.64:80 on two does not answer"},
		{site{pool: both, services: list{served}, announcer: "one", silent: true}, ""},
	} {
		pool, err := options.ParsePool(test.pool)
		if err != nil {
			t.Fatal(err)
		}
		w := &Watch{Network: test.site, suspects: pool.Addresses()}
		w.Node, w.Pool, w.Cloud = "one", pool, test.cloud
		now := time.Now()
		if w.Round(t.Context(), test.site, append(list{}, test.services...), now); len(w.Report().Services.Causes) > 0 {
			t.Errorf("named at once: %v", w.Report().Services.Causes)
		}
		calm := w.Round(t.Context(), test.site, append(list{}, test.services...), now.Add(grace))
		var got string
		for _, cause := range append(w.Report().Vacant.Causes, w.Report().Services.Causes...) {
			got += string(cause.Level) + ": " + cause.Summary
		}
		if got != test.want || calm != (got == "") {
			t.Errorf("got %q, and calm is %t; want %q", got, calm, test.want)
		}
	}
}
