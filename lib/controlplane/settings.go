package controlplane

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/validation"

	"leadline/lib/base/options"
	"leadline/lib/base/reason"
	"leadline/lib/charm/unit"
	"leadline/lib/interfaces/control"
	"leadline/lib/juju"
	"leadline/lib/kube"
	"leadline/lib/machine/podnet"
	"leadline/lib/node"
)

// CodeOptionFixed is an option that was changed after the cluster's birth.
const CodeOptionFixed reason.Code = "option-fixed"

// Options are the master's options.
type Options struct {
	node.Options
	ClusterName       string `json:"cluster-name"`
	PodCIDR           string `json:"pod-cidr"`
	NodeMask          int    `json:"node-cidr-mask-size"`
	ServiceCIDR       string `json:"service-cidr"`
	Domain            string `json:"dns_domain"`
	VXLANPort         int    `json:"vxlan-port"`
	MTU               int    `json:"mtu"`
	LoadBalancerIPs   string `json:"loadbalancer-ips"`
	ExtraSANs         string `json:"extra_sans"`
	AllowPrivileged   string `json:"allow-privileged"`
	AuthorizationMode string `json:"authorization-mode"`
	Authentication    string `json:"authentication-config"`
	AuditPolicy       string `json:"audit-policy"`
	APIArgs           string `json:"api-extra-args"`
	ControllerArgs    string `json:"controller-manager-extra-args"`
	SchedulerArgs     string `json:"scheduler-extra-args"`
	RestoreKeys       string `json:"restore-keys"`
	NetworkPolicy     bool   `json:"enable-network-policy"`
	LocalStorage      bool   `json:"enable-local-storage"`
	Metrics           bool   `json:"enable-metrics"`
	Ingress           bool   `json:"enable-ingress,omitempty"`
	APIAddress        string `json:"api-vip,omitempty"`
	Pool              string `json:"load-balancer-cidrs,omitempty"`
	DNSUpstream       string `json:"dns-upstream-nameservers,omitempty"`
	DNSZones          string `json:"dns-forward-zones,omitempty"`
	DNSHosts          string `json:"dns-hosts,omitempty"`
	APICA             string `json:"api-ca,omitempty"`
	CNI               string `json:"cni,omitempty"`
	CNIPorts          string `json:"cni-ports,omitempty"`
	// Proxy is nil in options that an earlier charm has kept.
	Proxy         *bool `json:"enable-kube-proxy,omitempty"`
	WireGuard     bool  `json:"enable-wireguard,omitempty"`
	WireGuardPort int   `json:"wireguard-port,omitempty"`
}

// Settings are Options, parsed.
type Settings struct {
	Node node.Settings
	// Identity is what a new cluster gets. Its Name may be empty.
	Identity control.Identity
	Network
	// Outside are the load balancer's addresses, and ExtraHosts other names of the API.
	Outside, ExtraHosts []string
	// RestoreKeys is the secret that holds an exported cluster to found this one from.
	RestoreKeys juju.SecretID
	// APICA is the secret that holds an organisation's CA.
	APICA juju.SecretID

	// APIAddress is the masters' virtual address, and Pool has those of LoadBalancer Services. Either may be zero.
	APIAddress netip.Addr
	Pool       options.Pool
	// NodePorts is zero for Kubernetes' own range.
	NodePorts control.Ports
	DNS       DNS

	LocalStorage, Metrics, Ingress bool

	privileged                             bool
	authorization                          string
	authentication, auditPolicy            options.Document
	apiArgs, controllerArgs, schedulerArgs options.Args
}

const defaultAuthorization = "Node,RBAC"

// Parse implements unit.Options.
func (o Options) Parse() (Settings, error) {
	var p unit.Parser
	s := Settings{
		Identity:    o.identity(&p),
		Outside:     unit.Option(&p, "loadbalancer-ips", o.LoadBalancerIPs, options.Servers),
		ExtraHosts:  unit.Option(&p, "extra_sans", o.ExtraSANs, options.Hosts),
		RestoreKeys: juju.SecretID(o.RestoreKeys),
		APICA:       juju.SecretID(o.APICA),

		LocalStorage: o.LocalStorage, Metrics: o.Metrics, Ingress: o.Ingress,

		privileged:     unit.Option(&p, "allow-privileged", o.AllowPrivileged, parsePrivileged),
		authorization:  unit.Option(&p, "authorization-mode", o.AuthorizationMode, parseAuthorization),
		authentication: p.Document("authentication-config", o.Authentication, nil),
		auditPolicy:    p.Document("audit-policy", o.AuditPolicy, nil),
	}
	s.Network, s.Identity.OwnCNI = o.parseNetwork(&p, s.Identity)
	o.parseArgs(&p, &s)
	o.parseFrontDoor(&p, &s)
	s.DNS = o.parseDNS(&p, s.Identity)
	s.authentication = unit.Option(&p, "authentication-config", s.authentication, withoutAnonymous)
	var err error
	s.Node, err = o.Options.Parse()
	return s, cmp.Or(p.Err(), err)
}

// parseArgs reads the extra flags of the three programs. One that the charm owns may only repeat its value.
func (o Options) parseArgs(p *unit.Parser, s *Settings) {
	id := s.Identity
	serving := func(port int, address string, more ...string) []string {
		return append(more, fmt.Sprint("secure-port=", port), "bind-address="+address, "tls-cert-file", "tls-private-key-file", "client-ca-file", "cert-dir")
	}
	client := []string{"kubeconfig", "master", "authentication-kubeconfig", "authorization-kubeconfig"}
	s.apiArgs = p.Args("api-extra-args", o.APIArgs, serving(kube.APIPort, "0.0.0.0",
		"advertise-address", "anonymous-auth", "authentication-config", "oidc-*", "authorization-mode="+s.authorization, "authorization-config",
		fmt.Sprint("allow-privileged=", s.privileged), "enable-bootstrap-token-auth=true", "encryption-provider-config",
		"etcd-servers", "etcd-cafile", "etcd-certfile", "etcd-keyfile", "etcd-prefix=/registry",
		"kubelet-certificate-authority", "kubelet-client-*", "kubelet-preferred-address-types=InternalIP", "proxy-client-*", "requestheader-client-ca-file",
		"service-account-key-file", "service-account-signing-key-file", "service-cluster-ip-range="+id.ServiceRanges().String(), "audit-policy-file")...)
	s.controllerArgs = p.Args("controller-manager-extra-args", o.ControllerArgs, serving(ControllerManagerPort, loopback, append(client,
		"allocate-node-cidrs=true", "cluster-cidr="+id.PodRanges().String(), "cluster-name="+id.Name, fmt.Sprint("node-cidr-mask-size=", id.NodeMask), "node-cidr-mask-size*",
		"service-cluster-ip-range="+id.ServiceRanges().String(), "root-ca-file", "service-account-private-key-file", "use-service-account-credentials=true")...)...)
	s.schedulerArgs = p.Args("scheduler-extra-args", o.SchedulerArgs, serving(SchedulerPort, loopback, client...)...)
	p.Check("api-extra-args", keepsAdmission(s.apiArgs))
	if ports, given := s.apiArgs.Get("service-node-port-range"); given {
		s.NodePorts = unit.Option(p, "api-extra-args", ports, parseNodePorts)
	}
}

func parseNodePorts(text string) (control.Ports, error) {
	ports, err := utilnet.ParsePortRange(text)
	if err != nil || ports.Base == 0 {
		return control.Ports{}, fmt.Errorf("service-node-port-range %q is not a range such as 30000-32767", text)
	}
	return control.Ports{First: uint16(ports.Base), Last: uint16(ports.Base + ports.Size - 1)}, nil
}

func withoutAnonymous(authentication options.Document) (options.Document, error) {
	ours, err := json.Marshal(authenticationConfig{Anonymous: healthChecksOnly()})
	if err != nil {
		return nil, err
	}
	return authentication.Without(ours, "anonymous")
}

func (o Options) identity(p *unit.Parser) control.Identity {
	// Kubernetes' own limits on how many subnets and Services a range may hold.
	const mostSubnetBits, leastServiceBits, mostBits = 16, 12, 28
	pods, services := unit.Option(p, "pod-cidr", o.PodCIDR, options.Range), unit.Option(p, "service-cidr", o.ServiceCIDR, options.Range)
	id := control.Identity{
		Name:     strings.ToLower(strings.TrimSpace(o.ClusterName)),
		PodRange: pods.IPv4, PodRange6: pods.IPv6, ServiceRange: services.IPv4, ServiceRange6: services.IPv6,
		Domain: unit.Option(p, "dns_domain", o.Domain, options.Domain),
	}
	if id.Name != "" && len(validation.IsDNS1123Label(id.Name)) > 0 {
		p.Check("cluster-name", fmt.Errorf("%q may hold only letters, digits and inner hyphens", o.ClusterName))
	}
	if id.PodRange.Bits() > mostBits {
		p.Check("pod-cidr", fmt.Errorf("%s is smaller than a /%d", id.PodRange, mostBits))
	}
	id.NodeMask = p.Between("node-cidr-mask-size", o.NodeMask, id.PodRange.Bits(), min(id.PodRange.Bits()+mostSubnetBits, mostBits))
	if bits := id.ServiceRange.Bits(); bits < leastServiceBits || bits > mostBits {
		p.Check("service-cidr", fmt.Errorf("%s is not from /%d to /%d", id.ServiceRange, leastServiceBits, mostBits))
	}
	if id.PodRange.Overlaps(id.ServiceRange) {
		p.Check("pod-cidr", fmt.Errorf("%s overlaps service-cidr %s: choose another range", id.PodRange, id.ServiceRange))
	}
	checkIPv6(p, id)
	return id
}

func parsePrivileged(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "auto":
		return true, nil
	case "false", "no":
		return false, nil
	}
	return false, fmt.Errorf("%q is not true, false or auto", text)
}

func parseAuthorization(text string) (string, error) {
	known := []string{"Node", "RBAC", "Webhook", "ABAC"}
	modes, err := options.List(text)
	for i, mode := range modes {
		j := slices.IndexFunc(known, func(k string) bool { return strings.EqualFold(k, mode) })
		if j < 0 {
			return "", fmt.Errorf("%q is not one of %s", mode, strings.Join(known, ", "))
		}
		modes[i] = known[j]
	}
	if err == nil && (!slices.Contains(modes, "Node") || !slices.Contains(modes, "RBAC")) {
		err = errors.New("the cluster needs both Node and RBAC")
	}
	return strings.Join(modes, ","), err
}

func keepsAdmission(args options.Args) error {
	for _, arg := range args {
		for _, plugin := range []string{"NodeRestriction", "ValidatingAdmissionPolicy", "ValidatingAdmissionWebhook"} {
			if arg.Name == "disable-admission-plugins" && slices.Contains(strings.Split(arg.Value, ","), plugin) {
				return fmt.Errorf("the cluster needs %s", plugin)
			}
		}
	}
	return nil
}

// Cluster returns what the options say of all nodes, in a cluster that has this identity and these tunnels.
func (s Settings) Cluster(id control.Identity, tunnels podnet.Tunnels) control.Cluster {
	c := control.Cluster{
		Identity: id, MTU: s.MTU, NetworkPolicy: s.NetworkPolicy,
		NodePorts: s.NodePorts, APIAddress: s.APIAddress, Pool: len(s.Pool) > 0, Ingress: s.Ingress,
	}
	if id.OwnCNI {
		c.CNIPorts, c.NoProxy, c.NetworkPolicy = s.CNIPorts, s.NoProxy, s.NetworkPolicy && !s.cniHasPolicy
	} else {
		c.VXLANPort, c.Tunnels = s.VXLANPort, tunnels
	}
	return c
}

// CheckFixed blocks on the first option that differs from what the cluster was born with.
func (s Settings) CheckFixed(born control.Identity) error {
	want := s.Identity
	for _, option := range []struct{ name, want, inUse string }{
		{"cluster-name", cmp.Or(want.Name, born.Name), born.Name},
		{"pod-cidr", want.PodRanges().String(), born.PodRanges().String()},
		{"node-cidr-mask-size", fmt.Sprint(want.NodeMask), fmt.Sprint(born.NodeMask)},
		{"service-cidr", want.ServiceRanges().String(), born.ServiceRanges().String()},
		{"dns_domain", want.Domain, born.Domain},
		{"cni", cniKind(want), cniKind(born)},
	} {
		if option.want != option.inUse {
			return reason.Blocked(CodeOptionFixed, "option %s cannot change once the cluster exists", option.name).WithFix("set it back to %s", option.inUse)
		}
	}
	return nil
}
