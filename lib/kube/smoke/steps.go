package smoke

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"leadline/lib/base/family"
)

func (s *site) exec(ctx context.Context) error {
	return s.fromEach(ctx, func(pod *corev1.Pod) error {
		if err := s.fetch(ctx, pod, "127.0.0.1", port, pod); err != nil {
			return fmt.Errorf("cannot run a command in a pod on %s: %w", pod.Spec.NodeName, err)
		}
		return nil
	})
}

func (s *site) logs(ctx context.Context) error {
	return s.fromEach(ctx, func(pod *corev1.Pod) error {
		log, err := s.Console.Logs(ctx, pod)
		if err != nil {
			return fmt.Errorf("cannot read the log of a pod on %s: %w", pod.Spec.NodeName, err)
		}
		if !strings.Contains(log, "serving on") {
			return fmt.Errorf("the log of a pod on %s lacks what the pod wrote: %q", pod.Spec.NodeName, log)
		}
		return nil
	})
}

func (s *site) podToPod(ctx context.Context) error {
	return s.fromEach(ctx, func(from *corev1.Pod) error {
		for _, to := range s.pods {
			if to == from {
				continue
			}
			if err := s.fetchEach(ctx, from, podIPs(to), port, to); err != nil {
				return fmt.Errorf("a pod on %s cannot reach one on %s: %w", from.Spec.NodeName, to.Spec.NodeName, err)
			}
		}
		return nil
	})
}

func (s *site) backend() *corev1.Pod { return s.pods[len(s.pods)-1] }

func (s *site) clusterIP(ctx context.Context) error {
	return s.fromEach(ctx, func(from *corev1.Pod) error {
		if from == s.backend() {
			return nil
		}
		if err := s.fetchEach(ctx, from, s.clusterIPs(), s.service.Spec.Ports[0].Port, s.backend()); err != nil {
			return fmt.Errorf("a pod on %s cannot reach a Service served on %s: %w", from.Spec.NodeName, s.backend().Spec.NodeName, err)
		}
		return nil
	})
}

// dns asks for a name without the cluster's domain, which tries the pod's search list too.
func (s *site) dns(ctx context.Context) error {
	host := s.service.Name + "." + s.namespace + ".svc"
	return s.fromEach(ctx, func(from *corev1.Pod) error {
		answer, err := s.Console.Exec(ctx, from, "resolve", host)
		if err != nil {
			return fmt.Errorf("a pod on %s cannot resolve a Service's name: %w", from.Spec.NodeName, err)
		}
		for _, addr := range s.clusterIPs() {
			if !slices.Contains(strings.Fields(answer), addr) {
				return fmt.Errorf("a pod on %s resolves %s to %q, not %s", from.Spec.NodeName, host, answer, addr)
			}
		}
		return nil
	})
}

// nodePort has each pod call the next node, so that every node's port is tried from another.
func (s *site) nodePort(ctx context.Context) error {
	return s.fromEach(ctx, func(from *corev1.Pod) error {
		next := s.pods[(slices.Index(s.pods, from)+1)%len(s.pods)]
		if next == s.pods[0] && len(s.nodes) == 1 {
			return nil
		}
		if err := s.fetchEach(ctx, from, hostIPs(next), s.service.Spec.Ports[0].NodePort, s.backend()); err != nil {
			return fmt.Errorf("a pod on %s cannot reach a NodePort on %s: %w", from.Spec.NodeName, next.Spec.NodeName, err)
		}
		return nil
	})
}

// fromEach tries until check has passed for every pod, and otherwise returns the first pod's error.
func (s *site) fromEach(ctx context.Context, check func(*corev1.Pod) error) error {
	causes := make([]error, len(s.pods))
	var all sync.WaitGroup
	for i, pod := range s.pods {
		all.Go(func() { causes[i] = eventually(ctx, func() error { return check(pod) }) })
	}
	all.Wait()
	return cmp.Or(causes...)
}

// The API repeats the first address in each list of them.

func podIPs(pod *corev1.Pod) []string {
	addrs := []string{pod.Status.PodIP}
	for _, addr := range pod.Status.PodIPs {
		addrs = append(addrs, addr.IP)
	}
	return slices.Compact(addrs)
}

func hostIPs(pod *corev1.Pod) []string {
	addrs := []string{pod.Status.HostIP}
	for _, addr := range pod.Status.HostIPs {
		addrs = append(addrs, addr.IP)
	}
	return slices.Compact(addrs)
}

func (s *site) clusterIPs() []string {
	return slices.Compact(append([]string{s.service.Spec.ClusterIP}, s.service.Spec.ClusterIPs...))
}

// fetchEach is fetch in each family that the cluster has. In a dual-stack one it names the family that fails.
func (s *site) fetchEach(ctx context.Context, from *corev1.Pod, hosts []string, port int32, want *corev1.Pod) error {
	families := len(s.clusterIPs())
	for f := range families {
		err := errors.New("it has no address")
		if f < len(hosts) {
			err = s.fetch(ctx, from, hosts[f], port, want)
		}
		if err != nil && families > 1 {
			return fmt.Errorf("%s: %w", family.Family(f), err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// fetch has one pod call an address, where the other must answer.
func (s *site) fetch(ctx context.Context, from *corev1.Pod, host string, port int32, want *corev1.Pod) error {
	url := "http://" + net.JoinHostPort(host, strconv.Itoa(int(port)))
	answer, err := s.Console.Exec(ctx, from, "get", url)
	if err == nil && answer != want.Name {
		return fmt.Errorf("%s answers as %q, not as %s", url, answer, want.Name)
	}
	return err
}
