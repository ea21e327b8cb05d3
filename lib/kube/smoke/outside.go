package smoke

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"leadline/lib/kube"
	"leadline/lib/kube/pool"
	"leadline/lib/machine/probe"
)

// Outside is a caller that is not in the cluster.
type Outside interface {
	// Get returns a page from the address of a Service of the pool.
	Get(ctx context.Context, service *corev1.Service, path string) (string, error)
}

// Wire calls from the machine of a Node, over the network.
type Wire struct {
	Node   string
	Source pool.Source
}

// Get implements Outside. A machine cannot hear its own answer to ARP, so where that is the one, it calls as a node does.
func (w Wire) Get(ctx context.Context, service *corev1.Service, path string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	announcers, err := w.Source.Announcers(ctx)
	if err != nil {
		return "", err
	}
	door, transport := pool.Door(service), &http.Transport{DisableKeepAlives: true}
	switch announcers[pool.Name(service)] {
	case "":
		return "", fmt.Errorf("no node answers for %s", door.Addr())
	case w.Node:
	default:
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) { return probe.DialWire(ctx, door) }
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+door.String()+path, nil)
	if err != nil {
		return "", err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return "", fmt.Errorf("%s does not answer from outside: %w", door, err)
	}
	defer response.Body.Close()
	page, err := io.ReadAll(io.LimitReader(response.Body, 1<<10))
	return strings.TrimSpace(string(page)), err
}

func (s *site) fromOutside(ctx context.Context, service *corev1.Service, path string) error {
	answer, err := s.Outside.Get(ctx, service, path)
	if err == nil && answer != s.backend().Name {
		return fmt.Errorf("%s answers %q, and not as %s", pool.Door(service), answer, s.backend().Name)
	}
	return err
}

func (s *site) loadBalancer(ctx context.Context) error {
	services := s.Client.CoreV1().Services(s.namespace)
	service, err := services.Create(ctx, &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: name + "-outside"}, Spec: corev1.ServiceSpec{
		Type: corev1.ServiceTypeLoadBalancer, Selector: s.service.Spec.Selector, Ports: []corev1.ServicePort{{Port: 80, TargetPort: intstr.FromInt32(port)}},
	}}, metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("cannot create the test's objects: %w", err)
	}
	if s.Features.Pool {
		// A user's Service may be waiting for the address.
		defer func() { _ = services.Delete(context.WithoutCancel(ctx), service.Name, metav1.DeleteOptions{}) }()
	}
	return eventually(ctx, func() error {
		now, err := services.Get(ctx, service.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		given := now.Status.LoadBalancer.Ingress
		switch {
		case len(given) > 0 && s.Features.Pool:
			return s.fromOutside(ctx, now, "/")
		case len(given) > 0:
			return s.fetch(ctx, s.pods[0], cmp.Or(given[0].IP, given[0].Hostname), service.Spec.Ports[0].Port, s.backend())
		case !s.Features.Pool:
			return errors.New("the cloud controller gives a Service no address")
		}
		said := pool.Cluster{Client: s.Client}.Refusal(ctx, now)
		if strings.Contains(said, "no available IPs") {
			return errNoRoom
		}
		return fmt.Errorf("MetalLB gives a Service no address: %s", cmp.Or(said, "it says nothing"))
	})
}

// ingress routes a path of its own, so that it takes no user's host.
func (s *site) ingress(ctx context.Context) error {
	path := "/" + s.namespace
	ingresses := s.Client.NetworkingV1().Ingresses(s.namespace)
	backend := networkingv1.IngressBackend{Service: &networkingv1.IngressServiceBackend{Name: s.service.Name, Port: networkingv1.ServiceBackendPort{Number: s.service.Spec.Ports[0].Port}}}
	routes := &networkingv1.HTTPIngressRuleValue{Paths: []networkingv1.HTTPIngressPath{{Path: path, PathType: new(networkingv1.PathTypeExact), Backend: backend}}}
	_, err := ingresses.Create(ctx, &networkingv1.Ingress{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: networkingv1.IngressSpec{
		IngressClassName: new(kube.IngressClass), Rules: []networkingv1.IngressRule{{IngressRuleValue: networkingv1.IngressRuleValue{HTTP: routes}}},
	}}, metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("cannot create the test's objects: %w", err)
	}
	return eventually(ctx, func() error {
		if s.Features.Pool {
			door, err := s.Client.CoreV1().Services(kube.IngressNamespace).Get(ctx, kube.IngressName, metav1.GetOptions{})
			if err != nil {
				return err
			}
			return s.fromOutside(ctx, door, path)
		}
		// A cloud's firewall keeps the other machines from the port until it is exposed, so a pod calls its own.
		for _, pod := range s.pods {
			page, failure := s.Console.Exec(ctx, pod, "get", "http://"+pod.Status.HostIP+path)
			if err = failure; page == s.backend().Name {
				return nil
			}
		}
		return fmt.Errorf("no node's port %d leads to the Ingress: %w", kube.HTTPPort, cmp.Or(err, errors.New("another program answers")))
	})
}
