package confine

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"

	"leadline/lib/base/options"
	"leadline/lib/base/pki"
)

const openNamespace = "an administrator can do it, or label the namespace " + enforceLabel + "=privileged"

// Masters are the masters' Nodes, with the taints that their options give them.
type Masters struct {
	Nodes  []string
	Taints []options.Taint
	// CA has signed the certificate with which each serves its webhooks.
	CA pki.PEM
}

// workloads judges pods, and all that holds a template of one. What is left as it was passes,
// so that a workload which exists can still be scaled, labelled and deleted.
func workloads(masters Masters) policy {
	writes := []admissionv1.OperationType{admissionv1.Create, admissionv1.Update}
	templateOf := func(object string) string {
		return fmt.Sprintf("request.resource.resource == 'pods' ? %[1]s : request.resource.resource == 'cronjobs' ? %[1]s.spec.jobTemplate.spec.template : "+
			"request.resource.resource == 'podtemplates' ? %[1]s.template : %[1]s.spec.template", object)
	}
	return policy{
		name: "workloads",
		matches: []admissionv1.NamedRuleWithOperations{
			match(writes, "", "pods", "pods/ephemeralcontainers", "podtemplates", "replicationcontrollers"),
			match(writes, "apps", "daemonsets", "deployments", "replicasets", "statefulsets"),
			match(writes, "batch", "cronjobs", "jobs"),
		},
		variables: []admissionv1.Variable{
			{Name: "pod", Expression: templateOf("variables.object")},
			{Name: "spec", Expression: "variables.pod.spec"},
			{Name: "containers", Expression: "variables.spec.containers + variables.spec.?initContainers.orValue([]) + variables.spec.?ephemeralContainers.orValue([])"},
			{Name: "contexts", Expression: "(variables.containers + [variables.spec]).filter(c, has(c.securityContext)).map(c, c.securityContext)"},
			{Name: "unchanged", Expression: "request.operation == 'UPDATE' && (request.resource.resource == 'pods' ? variables.pod.spec == variables.old.spec : " +
				"variables.pod == (" + templateOf("variables.old") + "))"},
		},
		exempt: "variables.trusted || variables.opened || variables.unchanged", remedy: openNamespace,
		rules: slices.Concat(baseline(), masters.rules()),
	}
}

// detours closes the ways round workloads and sessions, and to a machine's traffic.
func detours() policy {
	create, update := []admissionv1.OperationType{admissionv1.Create}, []admissionv1.OperationType{admissionv1.Update}
	const (
		labels    = "variables.object.metadata.?labels.orValue({})"
		oldLabels = "variables.old.metadata.?labels.orValue({})"
	)
	kept := func(these, those string) string {
		return fmt.Sprintf("%[1]s.all(k, !k.startsWith('%[3]s') || k in %[2]s && %[2]s[k] == %[1]s[k])", these, those, podSecurityPrefix)
	}
	return policy{
		name: "detours",
		matches: []admissionv1.NamedRuleWithOperations{
			match(update, "", "namespaces", "namespaces/finalize", "namespaces/status", "services", "services/status"),
			match(create, "", "bindings", "pods/binding", "services"),
			match(create, "apps", "controllerrevisions"),
		},
		exempt: "variables.trusted", remedy: "an administrator can do it",
		rules: []rule{
			{"a namespace's Pod Security labels", "request.kind.kind != 'Namespace' || " + kept(labels, oldLabels) + " && " + kept(oldLabels, labels)},
			{"a Binding, which puts a pod on any node", "request.kind.kind != 'Binding'"},
			{"a ControllerRevision, from which pods are made", "request.kind.kind != 'ControllerRevision'"},
			{"a Service's externalIPs, which can take a machine's traffic", "request.kind.kind != 'Service' || variables.object.spec.?externalIPs.orValue([]).all(ip, " +
				"request.operation == 'UPDATE' && ip in variables.old.spec.?externalIPs.orValue([]))"},
			{"a Service's status, which can take a machine's traffic", "request.kind.kind != 'Service' || !has(request.subResource) || request.subResource == ''"},
		},
	}
}

// baseline is Kubernetes' Pod Security standard of that name. It leaves sysctls to kubelet, and also
// refuses the kinds of volume for which kubelet runs a program, or attaches a device, as the pod says.
func baseline() []rule {
	capabilities := list("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT")
	volumes := list("name", "configMap", "csi", "downwardAPI", "emptyDir", "ephemeral", "image", "nfs", "persistentVolumeClaim", "projected", "secret")
	seLinuxTypes := list("", "container_t", "container_init_t", "container_kvm_t", "container_engine_t")
	const annotations = "variables.pod.?metadata.?annotations.orValue({})"
	return []rule{
		{"hostPath, or another volume of the machine's", "variables.spec.?volumes.orValue([]).all(v, v.all(kind, kind in " + volumes + "))"},
		{"privileged", "variables.contexts.all(c, !c.?privileged.orValue(false))"},
		{"hostNetwork, hostPID or hostIPC", "!variables.spec.?hostNetwork.orValue(false) && !variables.spec.?hostPID.orValue(false) && !variables.spec.?hostIPC.orValue(false)"},
		{"hostPort", "variables.containers.all(c, c.?ports.orValue([]).all(p, p.?hostPort.orValue(0) == 0))"},
		{"more than the default capabilities", "variables.contexts.all(c, c.?capabilities.?add.orValue([]).all(name, name in " + capabilities + "))"},
		{"an unmasked /proc", "variables.contexts.all(c, c.?procMount.orValue('Default') == 'Default')"},
		{"an Unconfined profile", "variables.contexts.all(c, c.?seccompProfile.?type.orValue('') != 'Unconfined' && c.?appArmorProfile.?type.orValue('') != 'Unconfined') && " +
			annotations + ".all(k, !k.startsWith('" + corev1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix + "') || " + annotations + "[k] != 'unconfined')"},
		{"an SELinux user, role or type of its own", "variables.contexts.all(c, !has(c.seLinuxOptions) || " +
			"!has(c.seLinuxOptions.user) && !has(c.seLinuxOptions.role) && c.seLinuxOptions.?type.orValue('') in " + seLinuxTypes + ")"},
		{"a probe or hook with a host", "variables.containers.all(c, [c.?livenessProbe, c.?readinessProbe, c.?startupProbe, c.?lifecycle.?postStart, c.?lifecycle.?preStop].all(p, " +
			"p.?httpGet.?host.orValue('') == '' && p.?tcpSocket.?host.orValue('') == ''))"},
	}
}

// rules keep pods off the masters, unless those have no taint that does.
func (m Masters) rules() []rule {
	var tolerated []string
	for _, taint := range m.Taints {
		if taint.Effect != string(corev1.TaintEffectPreferNoSchedule) {
			tolerated = append(tolerated, fmt.Sprintf("variables.spec.?tolerations.orValue([]).exists(t, t.?key.orValue('') in %s && t.?effect.orValue('') in %s && "+
				"(t.?operator.orValue('Equal') != 'Equal' || t.?value.orValue('') == %q))", list("", taint.Key), list("", taint.Effect), taint.Value))
		}
	}
	if len(tolerated) == 0 {
		return nil
	}
	return []rule{
		{"the nodeName of a master", "!(variables.spec.?nodeName.orValue('') in " + list(slices.Sorted(slices.Values(m.Nodes))...) + ")"},
		{"tolerations that let a pod onto a master", "!(" + strings.Join(tolerated, " && ") + ")"},
	}
}

// list writes strings as a CEL list.
func list(items ...string) string {
	quoted := make([]string, len(items))
	for i, item := range items {
		quoted[i] = strconv.Quote(item)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}
