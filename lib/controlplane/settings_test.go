package controlplane

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"leadline/lib/base/layout"
	"leadline/lib/base/pki"
	"leadline/lib/base/reason"
	"leadline/lib/charm/unit"
	"leadline/lib/juju"
	"leadline/lib/machine/podnet"
	"leadline/lib/machine/supervisor"
	"leadline/lib/release/payload"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// with returns the default options after a change.
func with(change func(*Options)) Options {
	o := Options{
		PodCIDR: "10.244.0.0/16", NodeMask: 24, ServiceCIDR: "10.96.0.0/16", Domain: "cluster.local", VXLANPort: 4789,
		AllowPrivileged: "true", AuthorizationMode: "Node,RBAC",
	}
	change(&o)
	return o
}

func plane(t *testing.T, change func(*Options)) Plane {
	u := unit.New(layout.Master, juju.NewHook(juju.Env{Unit: "master/0"}, nil), unit.Machine{Root: t.TempDir()})
	settings := must(with(change).Parse())
	return Plane{Unit: u, Payload: &payload.Payload{}, Settings: settings, Keys: Keys{Identity: settings.Identity}, Addr: netip.MustParseAddr("10.77.0.11")}
}

// command returns the arguments that a service gets with its overrides.
func command(service supervisor.Service) []string {
	for _, override := range service.Overrides {
		service.Args = service.Args.Merge(override.Args)
	}
	return service.Args.Strings()
}

func TestOptionsReachThePrograms(t *testing.T) {
	for _, c := range []struct {
		change func(*Options)
		want   []string
	}{
		{func(o *Options) { o.PodCIDR = " 192.168.16.0/17\r\n" }, []string{"--cluster-cidr=192.168.0.0/17"}},
		{func(o *Options) { o.ServiceCIDR = "\ufeff10.152.183.1/24" }, []string{"--service-cluster-ip-range=10.152.183.0/24"}},
		{dualStack("fd00:c00b:1::/112", "fd00:c00b:2::/112"), []string{
			"--cluster-cidr=10.244.0.0/16,fd00:c00b:1::/112", "--service-cluster-ip-range=10.96.0.0/16,fd00:c00b:2::/112", "--node-cidr-mask-size-ipv4=24", "--node-cidr-mask-size-ipv6=120",
		}},
		{dualStack("fd00::/56", "fd01::/112"), []string{"--node-cidr-mask-size-ipv6=64"}},
		{dualStack("fd00::/32", "fd01::/112"), []string{"--node-cidr-mask-size-ipv6=48"}},
		{func(o *Options) { o.ClusterName = " Prod-1\n" }, []string{"--cluster-name=prod-1"}},
		{func(o *Options) { o.Domain = "Example.Org." }, []string{"--service-account-issuer=https://kubernetes.default.svc.example.org"}},
		{func(o *Options) { o.AllowPrivileged = "False\n" }, []string{"--allow-privileged=false"}},
		{func(o *Options) { o.AllowPrivileged = "auto" }, []string{"--allow-privileged=true"}},
		{func(o *Options) { o.APIArgs = "v=2 --event-ttl=1h\r\n--max-requests-inflight 800 watch-cache" },
			[]string{"--v=2", "--event-ttl=1h", "--max-requests-inflight=800", "--watch-cache"}},
		{func(o *Options) { o.APIArgs = "runtime-config=batch/v1=true,apps/v1=true" }, []string{"--runtime-config=batch/v1=true,apps/v1=true"}},
		{func(o *Options) { o.APIArgs = `audit-log-path="/var/log/a b/$HOME<%s"` }, []string{"--audit-log-path=/var/log/a b/$HOME<%s"}},
		{func(o *Options) { o.APIArgs = "tls-sni-cert-key=a,b tls-sni-cert-key=c,d" }, []string{"--tls-sni-cert-key=a,b", "--tls-sni-cert-key=c,d"}},
		{func(o *Options) { o.APIArgs = "enable-admission-plugins=AlwaysPullImages" }, []string{"--enable-admission-plugins=NodeRestriction,AlwaysPullImages"}},
		{func(o *Options) { o.ControllerArgs, o.SchedulerArgs = "kube-api-qps=5", "--leader-elect false" }, []string{"--kube-api-qps=5", "--leader-elect=false"}},
	} {
		p := plane(t, c.change)
		got := slices.Concat(command(must(p.APIServer(nil, pki.Files{}, ""))), command(p.ControllerManager()), command(p.Scheduler()))
		for _, want := range c.want {
			if !slices.Contains(got, want) {
				t.Errorf("%s is not in %q", want, got)
			}
		}
	}
}

func dualStack(pods, services string) func(*Options) {
	return func(o *Options) { o.PodCIDR, o.ServiceCIDR = o.PodCIDR+","+pods, services+", "+o.ServiceCIDR }
}

func TestAnOwnCNIHasItsPortsAndItsPolicies(t *testing.T) {
	for given, want := range map[[2]string]string{
		{"built-in", ""}:                      "[] 4789 true",
		{" Calico\r\n", ""}:                   "[179/tcp ipip (protocol 4)] 0 false",
		{"cilium", ""}:                        "[8472/udp 4240/tcp] 0 false",
		{"cilium", "6081/UDP,\r\n6081/udp\n"}: "[6081/udp] 0 false",
		{"custom", "tcp/179 10250/tcp"}:       "[179/tcp] 0 true",
	} {
		s := must(with(func(o *Options) { o.CNI, o.CNIPorts, o.NetworkPolicy = given[0], given[1], true }).Parse())
		c := s.Cluster(s.Identity, podnet.Tunnels{})
		if got := fmt.Sprint(c.CNIPorts, c.VXLANPort, c.NetworkPolicy); got != want {
			t.Errorf("%q: got %s, want %s", given, got, want)
		}
	}
}

func TestListsOfHosts(t *testing.T) {
	for _, text := range []string{"api.example.org 192.0.2.1", " API.example.org,192.0.2.1\n", "\ufeffapi.example.org\r\n192.0.2.1\r\n"} {
		s := must(with(func(o *Options) { o.ExtraSANs, o.LoadBalancerIPs = text, text }).Parse())
		if want := []string{"api.example.org", "192.0.2.1"}; !slices.Equal(s.ExtraHosts, want) || !slices.Equal(s.Outside, want) {
			t.Errorf("%q: got %q and %q", text, s.ExtraHosts, s.Outside)
		}
	}
}

func TestBadOptionIsNamedWithItsBadPart(t *testing.T) {
	for _, c := range []struct {
		change       func(*Options)
		option, part string
	}{
		{func(o *Options) { o.ClusterName = "my_cluster" }, "cluster-name", "my_cluster"},
		{func(o *Options) { o.PodCIDR = "10.244.0.0" }, "pod-cidr", "10.244.0.0"},
		{func(o *Options) { o.PodCIDR = "10.244.0.0/16,fd00::/56" }, "service-cidr", "add one here"},
		{dualStack("fd00::/120", "fd01::/112"), "pod-cidr", "/112 or larger"},
		{dualStack("fe80::/64", "fd01::/112"), "pod-cidr", "unicast"},
		{dualStack("fd00::/56", "fd01::/64"), "service-cidr", "/108 to /124"},
		{dualStack("fd00::/56", "fd00::/112"), "pod-cidr", "overlaps"},
		{func(o *Options) { dualStack("fd00::/56", "fd01::/112")(o); o.MTU = 1300 }, "mtu", "1350"},
		{func(o *Options) { o.CNI = "weave" }, "cni", "calico-vxlan"},
		{func(o *Options) { o.CNI, o.CNIPorts = "custom", "179/tcp bgp" }, "cni-ports", `"bgp"`},
		{func(o *Options) { o.CNIPorts = "179/tcp" }, "cni-ports", "set option cni"},
		{func(o *Options) { o.CNI, o.WireGuard = "cilium", true }, "enable-wireguard", "built-in"},
		{func(o *Options) { o.Proxy = new(false) }, "enable-kube-proxy", "needs kube-proxy"},
		{func(o *Options) { o.WireGuard, o.WireGuardPort = true, o.VXLANPort }, "wireguard-port", "vxlan-port"},
		{func(o *Options) { o.PodCIDR = "10.96.0.0/12" }, "pod-cidr", "overlaps service-cidr 10.96.0.0/16"},
		{func(o *Options) { o.PodCIDR = "10.244.0.0/29" }, "pod-cidr", "10.244.0.0/29"},
		{func(o *Options) { o.NodeMask = 15 }, "node-cidr-mask-size", "15 is not from 16 to 28"},
		{func(o *Options) { o.ServiceCIDR = "172.0.0.0/8" }, "service-cidr", "/12 to /28"},
		{func(o *Options) { o.Domain = "a..b" }, "dns_domain", "a..b"},
		{func(o *Options) { o.VXLANPort = 70000 }, "vxlan-port", "70000"},
		{func(o *Options) { o.APIAddress = "10.244.0.9" }, "api-vip", "is in pod-cidr"},
		{func(o *Options) { o.Pool = "10.96.0.0/28" }, "load-balancer-cidrs", "overlaps service-cidr"},
		{func(o *Options) { o.APIAddress, o.Pool = "192.0.2.65", "192.0.2.64/28" }, "load-balancer-cidrs", "holds api-vip"},
		{func(o *Options) { o.DNSUpstream = "10.96.0.10" }, "dns-upstream-nameservers", "would ask itself"},
		{func(o *Options) { o.DNSZones = "svc.cluster.local=192.0.2.2" }, "dns-forward-zones", "own domain"},
		{func(o *Options) { o.APIArgs = "service-node-port-range=many" }, "api-extra-args", "not a range"},
		{func(o *Options) { o.MTU = 500 }, "mtu", "500"},
		{func(o *Options) { o.ExtraSANs = "ok.example bad!name" }, "extra_sans", "bad!name"},
		{func(o *Options) { o.LoadBalancerIPs = "*.example.com" }, "loadbalancer-ips", "wildcard"},
		{func(o *Options) { o.AllowPrivileged = "maybe" }, "allow-privileged", "maybe"},
		{func(o *Options) { o.AuthorizationMode = "AlwaysAllow" }, "authorization-mode", "AlwaysAllow"},
		{func(o *Options) { o.AuthorizationMode = "RBAC" }, "authorization-mode", "both Node and RBAC"},
		{func(o *Options) { o.Authentication = "anonymous: {enabled: true}" }, "authentication-config", "anonymous"},
		{func(o *Options) { o.AuditPolicy = "kind: Policy\n\trules: []" }, "audit-policy", "line 2"},
		{func(o *Options) { o.APIArgs = `v="2` }, "api-extra-args", "not closed"},
		{func(o *Options) { o.APIArgs = "disable-admission-plugins=Priority,NodeRestriction" }, "api-extra-args", "needs NodeRestriction"},
		{func(o *Options) { o.APIArgs = "--OIDC_issuer_url https://id.example" }, "api-extra-args", "--oidc-issuer-url"},
		{func(o *Options) { o.ControllerArgs = "node-cidr-mask-size-ipv4=25" }, "controller-manager-extra-args", "--node-cidr-mask-size-ipv4"},
		{func(o *Options) { o.Labels = "gpu" }, "labels", "gpu"},
	} {
		_, err := with(c.change).Parse()
		cause := reason.Of(err)
		if cause == nil || cause.Level != reason.LevelBlocked || !strings.HasPrefix(cause.Line(), "option "+c.option+": ") || !strings.Contains(cause.Line(), c.part) {
			t.Errorf("got %v, want option %s blocked for %q", err, c.option, c.part)
		}
	}
}

// A flag that the charm sets is refused in the extra arguments, unless it is listed here as free.
func TestOwnedFlagsAreRefused(t *testing.T) {
	free := strings.Fields(`profiling tls-min-version enable-admission-plugins service-account-issuer shutdown-send-retry-after
		service-account-extend-token-expiration audit-log-maxage
		audit-log-path audit-log-maxsize audit-log-maxbackup kube-api-qps kube-api-burst cluster-signing-cert-file cluster-signing-key-file
		requestheader-allowed-names requestheader-username-headers requestheader-group-headers requestheader-extra-headers-prefix`)
	p := plane(t, func(*Options) {})
	for _, c := range []struct {
		service supervisor.Service
		set     func(*Options, string)
	}{
		{must(p.APIServer(nil, pki.Files{}, "")), func(o *Options, text string) { o.APIArgs = text }},
		{p.ControllerManager(), func(o *Options, text string) { o.ControllerArgs = text }},
		{p.Scheduler(), func(o *Options, text string) { o.SchedulerArgs = text }},
	} {
		for _, arg := range c.service.Args {
			_, err := with(func(o *Options) { c.set(o, arg.Name+"=mine") }).Parse()
			if refused := strings.Contains(fmt.Sprint(err), "--"+arg.Name+" is set by the charm"); refused == slices.Contains(free, arg.Name) {
				t.Errorf("%s --%s: got %v", c.service.Name, arg.Name, err)
			}
		}
	}
}

func TestIdentityIsFixedAtBirth(t *testing.T) {
	born := must(with(func(o *Options) { o.ClusterName = "prod" }).Parse()).Identity
	const fixed = "option %s cannot change once the cluster exists: set it back to %s"
	for want, change := range map[string]func(*Options){
		"<nil>": func(o *Options) { o.PodCIDR, o.VXLANPort = "10.244.1.1/16", 8472 },
		fmt.Sprintf(fixed, "cluster-name", "prod"):         func(o *Options) { o.ClusterName = "test" },
		fmt.Sprintf(fixed, "pod-cidr", "10.244.0.0/16"):    func(o *Options) { o.PodCIDR = "10.245.0.0/16" },
		fmt.Sprintf(fixed, "node-cidr-mask-size", "24"):    func(o *Options) { o.NodeMask = 25 },
		fmt.Sprintf(fixed, "service-cidr", "10.96.0.0/16"): func(o *Options) { o.ServiceCIDR = "10.96.0.0/12" },
		fmt.Sprintf(fixed, "dns_domain", "cluster.local"):  func(o *Options) { o.Domain = "example.org" },
	} {
		if got := fmt.Sprint(must(with(change).Parse()).CheckFixed(born)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("10.244.0.0/16", 24, "Node,RBAC", "v=2")
	f.Add("::/0", -1, "[node]", `disable-admission-plugins='`)
	f.Fuzz(func(t *testing.T, pods string, mask int, modes, args string) {
		s, err := with(func(o *Options) { o.PodCIDR, o.NodeMask, o.AuthorizationMode, o.APIArgs = pods, mask, modes, args }).Parse()
		if err != nil && !strings.HasPrefix(reason.Of(err).Line(), "option ") {
			t.Errorf("%v names no option", err)
		}
		if id := s.Identity; err == nil && (!id.PodRange.Addr().Is4() || id.NodeMask < id.PodRange.Bits() || !strings.Contains(s.authorization, "RBAC")) {
			t.Errorf("it accepts %+v", s)
		}
	})
}
