package diagnose

import "leadline/lib/base/reason"

// The causes of work that users cannot get done.
const (
	// CodePodsFailing is a step that a pod on this node fails, for a cause that nothing explains.
	CodePodsFailing reason.Code = "pods-failing"
	// CodePodsUntried is a node that has no pod of Leadline's with which to try.
	CodePodsUntried reason.Code = "pods-untried"
	// CodePodCutOff is a running pod that cannot be wired again.
	CodePodCutOff reason.Code = "pod-cut-off"
	// CodePodsUnreached is a node whose pods another node cannot reach.
	CodePodsUnreached reason.Code = "pods-unreached"
	// CodePodEgress is a pod that cannot reach what its machine reaches.
	CodePodEgress reason.Code = "pod-egress"
	// CodeGateway is a gateway that takes none of this machine's packets.
	CodeGateway reason.Code = "gateway-lost"
	// CodeLogsFailing is an API server that gets no pod's log from this node's kubelet.
	CodeLogsFailing reason.Code = "logs-failing"
	// CodeServicesStale is a kube-proxy that cannot write its rules.
	CodeServicesStale reason.Code = "services-stale"
	// CodeForeignCNI is another CNI configuration, in effect, under which pods fail.
	CodeForeignCNI reason.Code = "foreign-cni"
	// CodePolicyNotEnforced is a NetworkPolicy that does nothing on this node.
	CodePolicyNotEnforced reason.Code = "policy-not-enforced"
	// CodeCNIMissing is a node that the operator's own CNI has not reached.
	CodeCNIMissing reason.Code = "cni-missing"
	// CodeCNINotRunning is a pod of that CNI that does not run.
	CodeCNINotRunning reason.Code = "cni-not-running"
	// CodeCNIUnconfigured is one that runs and has written no configuration.
	CodeCNIUnconfigured reason.Code = "cni-unconfigured"
	// CodeNameServer is a name server that kubelet gives to pods in place of the cluster's, and that fails them.
	CodeNameServer reason.Code = "cluster-dns"
	// CodeDNSFailing is the cluster's DNS giving no answer, or a wrong one.
	CodeDNSFailing reason.Code = "dns-failing"
	// CodeUnwritable is a file of the unit's, or a folder that pods need, that cannot be written.
	CodeUnwritable reason.Code = "path-unwritable"
	// CodeProgramBroken is a program of the machine's that pods need, and that does not run.
	CodeProgramBroken reason.Code = "program-broken"
	// CodePressure is a kubelet that refuses pods for want of disk, memory or process IDs.
	CodePressure reason.Code = "node-pressure"
	// CodeClusterFailing is a step that the cluster fails, for a cause that nothing explains.
	CodeClusterFailing reason.Code = "cluster-failing"
	// CodeClusterUntried is a cluster whose own policies refuse the objects with which it is tried.
	CodeClusterUntried reason.Code = "cluster-untried"
	// CodeWebhook is an admission webhook that does not answer, and so refuses everything.
	CodeWebhook reason.Code = "webhook-down"
	// CodeAPIService is an aggregated API that does not answer.
	CodeAPIService reason.Code = "apiservice-down"
	// CodeRoleMissing is a part of Kubernetes that the API refuses what it needs.
	CodeRoleMissing reason.Code = "role-missing"
	// CodeServicesFull is a cluster with no address left for a Service.
	CodeServicesFull reason.Code = "service-range-full"
	// CodeClaimPending is a claim of the built-in class that gets no volume.
	CodeClaimPending reason.Code = "claim-pending"
	// CodeAddressTaken is a virtual address of the API for which some other machine answers.
	CodeAddressTaken reason.Code = "api-vip-taken"
	// CodeAddressUncarried is one that the masters' network does not carry.
	CodeAddressUncarried reason.Code = "api-vip-uncarried"
	// CodeBalancerPending is a LoadBalancer Service that gets no address.
	CodeBalancerPending reason.Code = "load-balancer-pending"
	// CodePoolOverlap is an address of the pool that a machine has.
	CodePoolOverlap reason.Code = "pool-overlap"
	// CodePoolUnreachable is a pool whose addresses do not answer over the network.
	CodePoolUnreachable reason.Code = "pool-unreachable"
	// CodeForwarder is a name server that CoreDNS is told to ask, and that does not answer.
	CodeForwarder reason.Code = "dns-forwarder-silent"
)

// OutcomeCodes lists those, since an operator may choose to ignore each.
func OutcomeCodes() []reason.Code {
	return []reason.Code{
		CodePodsFailing, CodePodsUntried, CodePodCutOff, CodePodsUnreached, CodePodEgress, CodeServicesStale, CodeForeignCNI, CodeNameServer, CodeDNSFailing,
		CodeUnwritable, CodeProgramBroken, CodePressure, CodeClusterFailing, CodeClusterUntried, CodeWebhook, CodeAPIService, CodeRoleMissing, CodeClaimPending,
		CodeGateway, CodeLogsFailing, CodeServicesFull, CodeAddressTaken, CodeAddressUncarried, CodeBalancerPending, CodePoolOverlap, CodePoolUnreachable, CodeForwarder,
		CodeCNIMissing, CodeCNINotRunning, CodeCNIUnconfigured, CodePolicyNotEnforced,
	}
}
