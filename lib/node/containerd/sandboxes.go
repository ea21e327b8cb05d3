package containerd

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"leadline/lib/base/family"
	"leadline/lib/base/layout"
	"leadline/lib/machine/podnet"
)

const criTimeout = 5 * time.Second

// Sandbox is the part of a pod that holds its network.
type Sandbox struct {
	podnet.Pod
	Created time.Time
	// Running is false once it has stopped. Only one that runs and has a network of its own has an Addr.
	Running bool
	// Isolated is set if another runtime than the default runs it, such as a virtual machine's.
	Isolated bool
	// NameServers and Search are its resolv.conf.
	NameServers, Search []string
}

// Runtime asks containerd what kubelet would ask it. It is safe for concurrent use.
type Runtime struct {
	conn    *grpc.ClientConn
	service cri.RuntimeServiceClient

	mu sync.Mutex
	// described spares a call for each pod: nothing in a running Sandbox changes.
	described map[string]Sandbox
}

// OpenRuntime connects when first used, and again whenever containerd has been away.
func OpenRuntime(paths layout.Paths) (*Runtime, error) {
	retry := backoff.DefaultConfig
	retry.MaxDelay = 2 * time.Second
	conn, err := grpc.NewClient("unix://"+paths.Host(Socket), grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: retry, MinConnectTimeout: criTimeout}))
	if err != nil {
		return nil, fmt.Errorf("cannot connect to containerd: %w", err)
	}
	return &Runtime{conn: conn, service: cri.NewRuntimeServiceClient(conn)}, nil
}

// Close ends the connection.
func (r *Runtime) Close() error { return r.conn.Close() }

// Sandboxes returns all that containerd has. One that cannot be described has only its names.
func (r *Runtime) Sandboxes(ctx context.Context) ([]Sandbox, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, criTimeout)
	defer cancel()
	list, err := r.service.ListPodSandbox(ctx, &cri.ListPodSandboxRequest{})
	if err != nil {
		return nil, fmt.Errorf("cannot list containerd's pods: %w", err)
	}
	sandboxes, described := make([]Sandbox, len(list.Items)), map[string]Sandbox{}
	for i, item := range list.Items {
		names := item.GetMetadata()
		s := Sandbox{
			Pod:     podnet.Pod{ID: item.Id, Namespace: names.GetNamespace(), Name: names.GetName(), UID: names.GetUid()},
			Created: time.Unix(0, item.CreatedAt),
			Running: item.State == cri.PodSandboxState_SANDBOX_READY, Isolated: item.RuntimeHandler != "" && item.RuntimeHandler != "runc",
		}
		if known, found := r.described[s.ID]; found && s.Running {
			s, described[s.ID] = known, known
		} else if s.Running && r.describe(ctx, &s) == nil {
			described[s.ID] = s
		}
		sandboxes[i] = s
	}
	r.described = described
	return sandboxes, nil
}

// sandboxInfo is what `crictl inspectp` shows under "info".
type sandboxInfo struct {
	Config struct {
		DNS   *cri.DNSConfig     `json:"dns_config"`
		Ports []*cri.PortMapping `json:"port_mappings"`
	} `json:"config"`
	Spec struct {
		Linux struct {
			Namespaces []struct{ Type, Path string }
		}
	} `json:"runtimeSpec"`
}

func (r *Runtime) describe(ctx context.Context, s *Sandbox) error {
	reply, err := r.service.PodSandboxStatus(ctx, &cri.PodSandboxStatusRequest{PodSandboxId: s.ID, Verbose: true})
	if err != nil {
		return err
	}
	var info sandboxInfo
	if err := json.Unmarshal([]byte(reply.Info["info"]), &info); err != nil {
		return err
	}
	for _, namespace := range info.Spec.Linux.Namespaces {
		if namespace.Type == "network" && namespace.Path != "" {
			s.NetNS = podnet.NetNS(namespace.Path)
			addrs := []string{reply.GetStatus().GetNetwork().GetIp()}
			for _, more := range reply.GetStatus().GetNetwork().GetAdditionalIps() {
				addrs = append(addrs, more.GetIp())
			}
			s.Addr, s.Addr6 = family.Addrs(addrs...)
		}
	}
	s.NameServers, s.Search = info.Config.DNS.GetServers(), info.Config.DNS.GetSearches()
	for _, port := range info.Config.Ports {
		if port.HostPort > 0 {
			s.HostPorts = append(s.HostPorts, podnet.HostPort{
				HostIP: port.HostIp, HostPort: uint16(port.HostPort), PodPort: uint16(port.ContainerPort), Protocol: strings.ToLower(port.Protocol.String()),
			})
		}
	}
	return nil
}

// Replace stops a sandbox with its containers. kubelet then makes the pod another.
func (r *Runtime) Replace(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(ctx, 6*criTimeout)
	defer cancel()
	_, err := r.service.StopPodSandbox(ctx, &cri.StopPodSandboxRequest{PodSandboxId: id})
	return err
}
