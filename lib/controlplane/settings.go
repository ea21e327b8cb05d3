package controlplane

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"leadline/lib/base/options"
	"leadline/lib/base/reason"
	"leadline/lib/charm/unit"
	"leadline/lib/interfaces/control"
	"leadline/lib/juju"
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
}

// Settings are Options, parsed.
type Settings struct {
	Node node.Settings
	// Identity is what a new cluster gets. Its Name may be empty.
	Identity  control.Identity
	VXLANPort uint16
	MTU       int
	// Outside are the load balancer's addresses, and ExtraHosts other names of the API.
	Outside, ExtraHosts []string
	// RestoreKeys is the secret that holds an exported cluster to found this one from.
	RestoreKeys juju.SecretID

	NetworkPolicy, LocalStorage, Metrics bool

	privileged                             bool
	authorization                          string
	authentication, auditPolicy            options.Document
	apiArgs, controllerArgs, schedulerArgs options.Args
}

const defaultAuthorization = "Node,RBAC"

// Parse implements unit.Options.
func (o Options) Parse() (Settings, error) {
	const leastMTU, mostMTU = 1280, 65535
	serving := []string{"secure-port", "bind-address", "tls-cert-file", "tls-private-key-file", "client-ca-file", "cert-dir"}
	client := append([]string{"kubeconfig", "master", "authentication-kubeconfig", "authorization-kubeconfig"}, serving...)

	var p unit.Parser
	s := Settings{
		Identity:    o.identity(&p),
		VXLANPort:   uint16(p.Between("vxlan-port", o.VXLANPort, 1, 65535)),
		Outside:     unit.Option(&p, "loadbalancer-ips", o.LoadBalancerIPs, options.Servers),
		ExtraHosts:  unit.Option(&p, "extra_sans", o.ExtraSANs, options.Hosts),
		RestoreKeys: juju.SecretID(o.RestoreKeys),

		NetworkPolicy: o.NetworkPolicy, LocalStorage: o.LocalStorage, Metrics: o.Metrics,

		privileged:     unit.Option(&p, "allow-privileged", o.AllowPrivileged, parsePrivileged),
		authorization:  unit.Option(&p, "authorization-mode", o.AuthorizationMode, parseAuthorization),
		authentication: p.Document("authentication-config", o.Authentication, nil, "anonymous"),
		auditPolicy:    p.Document("audit-policy", o.AuditPolicy, nil),
		apiArgs: p.Args("api-extra-args", o.APIArgs, append([]string{
			"advertise-address", "anonymous-auth", "authentication-config", "oidc-*", "authorization-mode", "authorization-config", "allow-privileged",
			"enable-bootstrap-token-auth", "encryption-provider-config", "etcd-servers", "etcd-cafile", "etcd-certfile", "etcd-keyfile", "etcd-prefix",
			"kubelet-certificate-authority", "kubelet-client-*", "kubelet-preferred-address-types", "proxy-client-*", "requestheader-client-ca-file",
			"service-account-key-file", "service-account-signing-key-file", "service-cluster-ip-range", "audit-policy-file",
		}, serving...)...),
		controllerArgs: p.Args("controller-manager-extra-args", o.ControllerArgs, append([]string{
			"allocate-node-cidrs", "cluster-cidr", "cluster-name", "node-cidr-mask-size*", "service-cluster-ip-range",
			"root-ca-file", "service-account-private-key-file", "use-service-account-credentials",
		}, client...)...),
		schedulerArgs: p.Args("scheduler-extra-args", o.SchedulerArgs, client...),
	}
	if o.MTU != 0 {
		s.MTU = p.Between("mtu", o.MTU, leastMTU, mostMTU)
	}
	p.Check("api-extra-args", keepsAdmission(s.apiArgs))
	var err error
	s.Node, err = o.Options.Parse()
	return s, cmp.Or(p.Err(), err)
}

func (o Options) identity(p *unit.Parser) control.Identity {
	// Kubernetes' own limits on how many subnets and Services a range may hold.
	const mostSubnetBits, leastServiceBits, mostBits = 16, 12, 28
	id := control.Identity{
		Name:         strings.ToLower(strings.TrimSpace(o.ClusterName)),
		PodRange:     unit.Option(p, "pod-cidr", o.PodCIDR, options.Range),
		ServiceRange: unit.Option(p, "service-cidr", o.ServiceCIDR, options.Range),
		Domain:       unit.Option(p, "dns_domain", o.Domain, options.Domain),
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

// CheckFixed blocks on the first option that differs from what the cluster was born with.
func (s Settings) CheckFixed(born control.Identity) error {
	want := s.Identity
	for _, option := range []struct{ name, want, inUse string }{
		{"cluster-name", cmp.Or(want.Name, born.Name), born.Name},
		{"pod-cidr", want.PodRange.String(), born.PodRange.String()},
		{"node-cidr-mask-size", fmt.Sprint(want.NodeMask), fmt.Sprint(born.NodeMask)},
		{"service-cidr", want.ServiceRange.String(), born.ServiceRange.String()},
		{"dns_domain", want.Domain, born.Domain},
	} {
		if option.want != option.inUse {
			return reason.Blocked(CodeOptionFixed, "option %s cannot change once the cluster exists", option.name).WithFix("set it back to %s", option.inUse)
		}
	}
	return nil
}
