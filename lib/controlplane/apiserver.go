package controlplane

import (
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"leadline/lib/base/options"
	"leadline/lib/base/pki"
	"leadline/lib/kube"
	"leadline/lib/machine/supervisor"
)

// defaultAuditPolicy records who changed what, without the cluster's own chatter.
const defaultAuditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- level: None
  resources: [{group: coordination.k8s.io, resources: [leases]}, {group: "", resources: [events, nodes/status, pods/status]}]
- level: Metadata
  resources: [{group: "", resources: [secrets, pods/exec, pods/attach, pods/portforward]}]
- level: None
  namespaces: [` + kube.ProbeNamespace + `]
  userGroups: ["system:masters", "system:nodes", "system:serviceaccounts:kube-system"]
- level: None
  namespaces: [` + kube.ProbeNamespace + `]
  users: ["system:kube-scheduler"]
- level: None
  resources: [{group: networking.k8s.io, resources: [ipaddresses]}]
  users: ["system:apiserver"]
- level: Metadata
  verbs: [create, update, patch, delete, deletecollection]
`

type authenticationConfig struct {
	APIVersion string          `json:"apiVersion"`
	Kind       string          `json:"kind"`
	Anonymous  anonymousAccess `json:"anonymous"`
}

type anonymousAccess struct {
	Enabled    bool            `json:"enabled"`
	Conditions []anonymousPath `json:"conditions"`
}

type anonymousPath struct {
	Path string `json:"path"`
}

func healthChecksOnly() anonymousAccess {
	return anonymousAccess{Enabled: true, Conditions: []anonymousPath{{"/livez"}, {"/readyz"}, {"/healthz"}}}
}

// APIServer describes kube-apiserver. A new generation of etcd's data restarts
// it, since all that it has cached is then wrong.
func (p Plane) APIServer(etcdURLs []string, etcd pki.Files, generation string) (supervisor.Service, error) {
	paths, id, settings := p.Unit.Paths, p.Keys.Identity, p.Settings
	authentication, authenticationOverride, err := supervisor.Overlay(paths.Config("authentication.json"), authenticationConfig{
		APIVersion: p.authenticationVersion(), Kind: "AuthenticationConfiguration",
		Anonymous: healthChecksOnly(),
	}, "authentication-config", settings.authentication)
	audit := supervisor.File{Path: paths.Config("audit-policy.yaml"), Content: defaultAuditPolicy}

	service := p.Unit.Service(p.Payload, APIServer)
	service.Revision += generation
	service.Steps.Cluster = p.Keys.Rotations.Step
	service.Files = []supervisor.File{authentication, audit}
	// It reloads its other certificates by itself, and reads the one for etcd at each connection.
	service.Inputs = []string{etcd.CA, p.encryptionFile()}
	service.Args = args(
		"advertise-address", p.Addr.String(),
		"secure-port", strconv.Itoa(kube.APIPort),
		"tls-cert-file", paths.Cert(APIServer),
		"tls-private-key-file", paths.Key(APIServer),
		"tls-min-version", "VersionTLS12",
		"client-ca-file", paths.Cert(clusterCA),
		"authentication-config", authentication.Path,
		"enable-bootstrap-token-auth", "true",
		"authorization-config", p.authorizationFile(Settings{authorization: defaultAuthorization}),
		"enable-admission-plugins", "NodeRestriction",
		"allow-privileged", strconv.FormatBool(settings.privileged),
		"service-cluster-ip-range", id.ServiceRanges().String(),
		"service-account-issuer", "https://kubernetes.default.svc."+id.Domain,
		"service-account-key-file", paths.Key(serviceAccount),
		"service-account-signing-key-file", paths.Key(serviceAccount),
		"etcd-servers", strings.Join(etcdURLs, ","),
		"etcd-cafile", etcd.CA,
		"etcd-certfile", etcd.Cert,
		"etcd-keyfile", etcd.Key,
		"encryption-provider-config", p.encryptionFile(),
		"kubelet-certificate-authority", paths.Cert(clusterCA),
		"kubelet-client-certificate", paths.Cert(kubeletClient),
		"kubelet-client-key", paths.Key(kubeletClient),
		"kubelet-preferred-address-types", "InternalIP",
		"proxy-client-cert-file", paths.Cert(frontProxyClient),
		"proxy-client-key-file", paths.Key(frontProxyClient),
		"requestheader-client-ca-file", paths.Cert(frontProxyCA),
		"requestheader-allowed-names", frontProxyClient,
		"requestheader-username-headers", "X-Remote-User",
		"requestheader-group-headers", "X-Remote-Group",
		"requestheader-extra-headers-prefix", "X-Remote-Extra-",
		"audit-policy-file", audit.Path,
		"audit-log-path", paths.Host("/var/log/kubernetes/audit.log"),
		"audit-log-maxsize", "100",
		"shutdown-send-retry-after", "true",
		"profiling", "false",
		// Only the CIS Kubernetes benchmark asks for the rest.
		"audit-log-maxage", "30",
		"audit-log-maxbackup", "10",
		// Otherwise a pod's token that should last an hour is accepted for a year.
		"service-account-extend-token-expiration", "false",
	)
	service.Overrides = []supervisor.Override{authenticationOverride, {Option: "api-extra-args", Args: settings.extraAPIArgs()}}
	if settings.authorization != defaultAuthorization {
		service.Overrides = append(service.Overrides, supervisor.Override{Option: "authorization-mode", Args: args("authorization-config", p.authorizationFile(settings))})
	}
	// The order of a policy's rules is its meaning, so one cannot be merged with another.
	if len(settings.auditPolicy) > 0 {
		audit.Content = string(settings.auditPolicy)
		service.Overrides = append(service.Overrides, supervisor.Override{Option: "audit-policy", Files: []supervisor.File{audit}})
	}
	service.Health = p.health(kube.APIPort, "/livez?exclude=etcd")
	return service, err
}

func (p Plane) authenticationVersion() string {
	if release, err := version.ParseGeneric(p.Payload.Versions["kubernetes"]); err == nil && release.LessThan(version.MajorMinor(1, 34)) {
		return "apiserver.config.k8s.io/v1beta1"
	}
	return "apiserver.config.k8s.io/v1"
}

func (p Plane) health(port int, path string) supervisor.Health {
	return supervisor.Health{URL: fmt.Sprintf("https://%s:%d%s", loopback, port, path), TLS: pki.Files{CA: p.Unit.Paths.Cert(clusterCA)}}
}

// args pairs each name with the value after it.
func args(pairs ...string) options.Args {
	var list options.Args
	for i := 0; i+1 < len(pairs); i += 2 {
		list = append(list, options.Arg{Name: pairs[i], Value: pairs[i+1]})
	}
	return list
}
