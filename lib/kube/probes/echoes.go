package probes

import (
	"context"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	discoveryapply "k8s.io/client-go/applyconfigurations/discovery/v1"
	"k8s.io/client-go/kubernetes"

	"leadline/lib/kube"
	"leadline/lib/machine/probe"
)

const echoService = "echoes"

// EchoService returns an IPv6 Service that answers before any pod runs, as the `kubernetes` Service does in IPv4.
func EchoService(addr netip.Addr) *corev1.Service {
	return &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: kube.ProbeNamespace, Name: echoService}, Spec: corev1.ServiceSpec{
		ClusterIP: addr.String(), IPFamilies: []corev1.IPFamily{corev1.IPv6Protocol},
		Ports: []corev1.ServicePort{{Protocol: corev1.ProtocolUDP, Port: probe.EchoPort}},
	}}
}

// LeadEchoes has it lead to these responders.
func LeadEchoes(ctx context.Context, client kubernetes.Interface, responders []netip.Addr) error {
	ctx, cancel := context.WithTimeout(ctx, kube.Timeout)
	defer cancel()
	slice := discoveryapply.EndpointSlice(echoService, kube.ProbeNamespace).
		WithLabels(map[string]string{discoveryv1.LabelServiceName: echoService, discoveryv1.LabelManagedBy: name}).
		WithAddressType(discoveryv1.AddressTypeIPv6).
		WithPorts(discoveryapply.EndpointPort().WithName("").WithProtocol(corev1.ProtocolUDP).WithPort(probe.EchoPort))
	for _, addr := range responders {
		slice.WithEndpoints(discoveryapply.Endpoint().WithAddresses(addr.String()))
	}
	_, err := client.DiscoveryV1().EndpointSlices(kube.ProbeNamespace).Apply(ctx, slice, metav1.ApplyOptions{FieldManager: name, Force: true})
	return err
}
