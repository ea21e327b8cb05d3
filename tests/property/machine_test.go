package property

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
	"leadline/lib/base/pki"
	"leadline/lib/base/reason"
	"leadline/lib/charm/unit/unittest"
	"leadline/lib/controlplane"
	"leadline/lib/etcd/etcdadmin"
	"leadline/lib/etcd/etcdunit"
	"leadline/lib/juju"
	"leadline/lib/kube"
	"leadline/lib/machine/diagnose"
	"leadline/lib/machine/host"
	"leadline/lib/machine/probe"
	"leadline/lib/machine/supervisor"
	"leadline/lib/node"
	"leadline/lib/node/nodeagent"
)

// fault is what is wrong with a unit's machine.
type fault string

const (
	diskFull      fault = "a full disk"
	cutOff        fault = "no traffic to others"
	overlayLost   fault = "an overlay that drops its packets"
	newPathLost   fault = "a closed port for the other tunnel"
	podsCutOff    fault = "a broken pod network"
	imagesRefused fault = "a runtime that takes no image"
	noVerdict     fault = "probes that do not end"
	serverHanging fault = "a server that hangs"
	ruleMissing   fault = "a cloud that lacks its internal rule"
)

// faultsOf returns the faults that mean something to a role.
func faultsOf(role layout.Role) []fault {
	return map[layout.Role][]fault{
		layout.Etcd:       {diskFull, serverHanging},
		layout.Master:     {diskFull, cutOff, overlayLost, podsCutOff, imagesRefused, noVerdict, serverHanging},
		layout.Worker:     {diskFull, cutOff, overlayLost, podsCutOff, imagesRefused, noVerdict},
		layout.Integrator: {ruleMissing, serverHanging},
	}[role]
}

// equip connects a unit's fakes to the rest of the world.
func (w *world) equip(u *unittest.Unit) {
	u.Transport = func(settings *tls.Config) http.RoundTripper { return &apiClient{world: w, unit: u, settings: settings} }
	u.Agent.Sees = func(target probe.Target) probe.Observation { return w.probe(u, target) }
	u.Agent.Edit = func(plan agentapi.Plan, report *agentapi.Report) { w.inspect(u, plan, report) }
	u.Daemon.Exits = func(p supervisor.Process) string { return w.raft.complaint(u, p) }
	u.Daemon.Unhealthy = func(p supervisor.Process) bool {
		return p.Name == controlplane.APIServer && w.faults[u.Name] == serverHanging || p.Name == etcdunit.Service && !w.raft.serves(u)
	}
	u.Daemon.OnStart = func(p supervisor.Process) {
		w.raft.advance()
		w.started[program{u.Name, p.Name}] = load(u, p.Name)
		if p.Name == node.Kubelet && u.Daemon.Starts(p.Name) == 1 {
			w.wantOpenGate(u)
		}
	}
}

func address(u *unittest.Unit) netip.Addr { return u.Machine.Addresses[0].Addr }

func runs(u *unittest.Unit, program string) bool {
	_, running := u.Daemon.Process(program)
	return running && !u.Gone()
}

// certificate returns one of a unit's, or nil if that cannot be read.
func (w *world) certificate(u *unittest.Unit, name string) *x509.Certificate {
	pem := must(pki.Read(u.Paths.Cert(name)))
	if w.certificates[pem] == nil {
		w.certificates[pem], _ = pem.Certificate()
	}
	return w.certificates[pem]
}

func (w *world) current(cert *x509.Certificate) bool {
	return cert != nil && w.Now.Before(cert.NotAfter)
}

// usesEtcd reports whether a master reaches a member that serves, and that lets its certificate at Kubernetes' keys.
func (w *world) usesEtcd(u *unittest.Unit) bool {
	cert, auth := w.certificate(u, controlplane.EtcdClient), w.raft.auth
	return w.faults[u.Name] != cutOff && w.current(cert) && (!auth.Enabled || auth.Users[cert.Subject.CommonName] == etcdadmin.Root) &&
		slices.ContainsFunc(w.staying(w.etcd), w.raft.serves)
}

// servesAPI reports whether a master's API server is ready.
func (w *world) servesAPI(u *unittest.Unit) bool {
	return !u.Gone() && u.Daemon.Healthy(controlplane.APIServer) && w.usesEtcd(u)
}

// unitAt returns the unit that a probe is for, whatever its model calls the masters.
func (w *world) unitAt(target probe.Target) *unittest.Unit {
	return w.Unit(juju.UnitName(strings.Replace(target.Unit, offerName, w.masters.Name, 1)))
}

func (w *world) probe(from *unittest.Unit, target probe.Target) probe.Observation {
	to := w.unitAt(target)
	standingIn := func(s agentapi.StandIn) bool { return s.Port == target.Port }
	switch {
	case to.Gone() || address(to) != target.Addr || from != to && w.faults[from.Name] == cutOff:
		return probe.Observation{Outcome: probe.Timeout}
	case target.Port == kube.APIPort && runs(to, controlplane.APIServer):
		return probe.Observation{Outcome: probe.OK, Ready: w.servesAPI(to)}
	case target.Port != kube.APIPort && (runs(to, etcdunit.Service) || slices.ContainsFunc(to.Plan().StandIns, standingIn)):
		return probe.Observation{Outcome: probe.OK, Ready: target.Path != ""}
	default:
		return probe.Observation{Outcome: probe.Refused}
	}
}

// inspect puts a unit's fault in its agent's report.
func (w *world) inspect(u *unittest.Unit, plan agentapi.Plan, report *agentapi.Report) {
	wrong := w.faults[u.Name]
	found := func(code reason.Code) *reason.Reason { return reason.Blocked(code, "%s", wrong).WithFix("mend it") }
	if wrong == diskFull {
		report.Host = append(report.Host, found(host.CodeDiskFull))
	}
	if plan.Node.Name == "" {
		return
	}
	must(0, disk.Write(node.PodNetwork().Bridge.ConfigFile(u.Paths), nil, disk.Public))
	if own, err := w.api.objects.Get(corev1.SchemeGroupVersion.WithResource("nodes"), "", plan.Node.Name); err == nil {
		report.Node.Step = must(meta.Accessor(own)).GetAnnotations()[kube.StepAnnotation]
	}
	report.Node.Moved = plan.Node.Tunnels.Moving()
	switch wrong {
	case newPathLost:
		if plan.Node.Tunnels.Proving() {
			report.Node.Move, report.Node.Moved = agentapi.Found(found(diagnose.CodeOverlayFiltered)), false
		}
	case overlayLost:
		report.Node.Partners = agentapi.Found(found(diagnose.CodeOverlayFiltered))
	case podsCutOff:
		report.Node.Pods = agentapi.Found(found(diagnose.CodePodNetwork))
	case imagesRefused:
		report.Images = agentapi.Found(found(nodeagent.CodeImagesMissing))
	case noVerdict:
		report.Node.Partners = agentapi.Check{}
	}
}
