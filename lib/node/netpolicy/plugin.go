package netpolicy

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/containernetworking/cni/pkg/skel"
	cnitypes "github.com/containernetworking/cni/pkg/types"
	current "github.com/containernetworking/cni/pkg/types/100"
	"github.com/containernetworking/cni/pkg/version"
	"k8s.io/apimachinery/pkg/types"

	"leadline/lib/base/family"
	"leadline/lib/kube"
)

// patience is how long a pod waits at the gate. After that its sandbox fails, and kubelet makes another.
const patience = 30 * time.Second

// podArgs are what the container runtime says of a pod.
//
//nolint:revive // The library fills the fields by these names.
type podArgs struct {
	cnitypes.CommonArgs
	K8S_POD_NAMESPACE, K8S_POD_UID cnitypes.UnmarshallableString
}

// ServePlugin is the CNI plugin that takes each pod through the gate. It comes last in a chain, and ends the process if it fails.
func (g Gate) ServePlugin() {
	skel.PluginMainFuncs(skel.CNIFuncs{
		Add:   g.add,
		Del:   func(args *skel.CmdArgs) error { return g.leave(args.ContainerID) },
		Check: func(*skel.CmdArgs) error { return nil },
	}, version.All, "Leadline's gate for NetworkPolicy")
}

func (g Gate) add(args *skel.CmdArgs) error {
	var config cnitypes.PluginConf
	pod := podArgs{CommonArgs: cnitypes.CommonArgs{IgnoreUnknown: true}}
	if err := errors.Join(json.Unmarshal(args.StdinData, &config), cnitypes.LoadArgs(args.Args, &pod), version.ParsePrevResult(&config)); err != nil {
		return err
	}
	if config.PrevResult == nil {
		return errors.New("no plugin before this one has given the pod an address")
	}
	result, err := current.GetResult(config.PrevResult)
	if err != nil {
		return err
	}
	// The agent's throw-away namespace is no pod, and no policy touches the probes.
	if namespace := string(pod.K8S_POD_NAMESPACE); pod.K8S_POD_UID != "" && namespace != kube.ProbeNamespace {
		a := arrival{Sandbox: args.ContainerID, UID: types.UID(pod.K8S_POD_UID), At: time.Now()}
		for _, given := range result.IPs {
			addr := family.Addr(given.Address.IP)
			*family.Pick(family.Of(addr), &a.IP, &a.IP6) = addr.String()
		}
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		if err := g.enter(ctx, namespace, a); err != nil {
			return err
		}
	}
	return cnitypes.PrintResult(result, config.CNIVersion)
}
