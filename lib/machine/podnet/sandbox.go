package podnet

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/containernetworking/cni/libcni"
	"github.com/containernetworking/cni/pkg/invoke"
	current "github.com/containernetworking/cni/pkg/types/100"
	"github.com/vishvananda/netns"

	"leadline/lib/base/family"
	"leadline/lib/base/layout"
)

const pluginTimeout = 10 * time.Second

// SandboxID is the name under which the CNI knows a Sandbox.
const SandboxID = "leadline-probe"

// Sandbox is a network namespace attached as a pod's would be. It has no name,
// so it ends with the process.
type Sandbox struct {
	// Addrs are those that it was given, by family.
	Addrs [2]netip.Addr

	handle  netns.NsHandle
	cni     *libcni.CNIConfig
	network *libcni.NetworkConfigList
	runtime *libcni.RuntimeConf
}

// FileInEffect returns the configuration file that the container runtime uses: the first by name.
func FileInEffect(paths layout.Paths) (string, error) {
	files, err := libcni.ConfFiles(paths.Host(ConfigFolder), []string{".conf", ".conflist", ".json"})
	if err != nil || len(files) == 0 {
		return "", errors.Join(fmt.Errorf("%s holds no configuration", ConfigFolder), err)
	}
	return slices.Min(files), nil
}

// ForeignFile returns the name of the file in effect if that is not the network's own, and else "". With no network of its own, none is foreign.
func ForeignFile(paths layout.Paths, own Wiring) string {
	if file, err := FileInEffect(paths); err == nil && own != nil && file != own.ConfigFile(paths) {
		return path.Join(ConfigFolder, path.Base(file))
	}
	return ""
}

// InEffect returns the configuration in the file in effect.
func InEffect(paths layout.Paths) (*libcni.NetworkConfigList, error) {
	first, err := FileInEffect(paths)
	if err != nil {
		return nil, err
	}
	data, err := os.ReadFile(first)
	if err != nil {
		return nil, err
	}
	if !strings.HasSuffix(first, ".conflist") {
		single, err := libcni.NetworkPluginConfFromBytes(data)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", first, err)
		}
		data = fmt.Appendf(nil, `{"name":%q,"cniVersion":%q,"plugins":[%s]}`, single.Network.Name, single.Network.CNIVersion, data)
	}
	network, err := libcni.NetworkConfFromBytes(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", first, err)
	}
	return network, nil
}

// Delegates reports whether a configuration is that of Multus, which looks each pod up in the API and hands it to other networks.
func Delegates(network *libcni.NetworkConfigList) bool {
	return len(network.Plugins) > 0 && strings.HasPrefix(network.Plugins[0].Network.Type, "multus")
}

// HasPlugin reports whether a plugin's program is there.
func HasPlugin(paths layout.Paths, name string) bool {
	_, err := invoke.FindInPath(name, []string{paths.Host(PluginFolder)})
	return err == nil
}

// Installed reports whether each of a configuration's plugins has its program.
func Installed(paths layout.Paths, network *libcni.NetworkConfigList) bool {
	return !slices.ContainsFunc(network.Plugins, func(p *libcni.PluginConfig) bool { return !HasPlugin(paths, p.Network.Type) })
}

// Attach makes a sandbox and runs the network's plugins on it.
func Attach(ctx context.Context, paths layout.Paths, network *libcni.NetworkConfigList) (*Sandbox, error) {
	s := &Sandbox{cni: libcni.NewCNIConfig([]string{paths.Host(PluginFolder)}, nil), network: network}
	if err := onThread(func() (err error) { s.handle, err = netns.New(); return err }); err != nil {
		return nil, fmt.Errorf("cannot make a network namespace: %w", err)
	}
	s.runtime = &libcni.RuntimeConf{ContainerID: SandboxID, IfName: PodDevice, NetNS: fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), s.handle)}

	ctx, cancel := context.WithTimeout(ctx, pluginTimeout)
	defer cancel()
	// An agent that was killed has left its address taken.
	s.release(ctx)
	added, err := s.cni.AddNetworkList(ctx, network, s.runtime)
	if err != nil {
		s.Close(ctx)
		return nil, err
	}
	if result, err := current.GetResult(added); err == nil {
		for _, given := range slices.Backward(result.IPs) {
			addr := family.Addr(given.Address.IP)
			s.Addrs[family.Of(addr)] = addr
		}
	}
	return s, nil
}

// Inside runs open in the namespace. The sockets that it opens stay there.
func Inside[T any](s *Sandbox, open func() (T, error)) (socket T, err error) {
	err = onThread(func() error {
		if err := netns.Set(s.handle); err != nil {
			return err
		}
		socket, err = open()
		return err
	})
	return socket, err
}

// Close detaches the sandbox and ends it.
func (s *Sandbox) Close(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), pluginTimeout)
	defer cancel()
	s.release(ctx)
	_ = s.handle.Close()
}

// release gives the sandbox's address back. A list stops at the first plugin
// that fails, so each is then asked by itself.
func (s *Sandbox) release(ctx context.Context) {
	if s.cni.DelNetworkList(ctx, s.network, s.runtime) == nil {
		return
	}
	alone := *s.network
	for i := range s.network.Plugins {
		alone.Plugins = s.network.Plugins[i : i+1]
		_ = s.cni.DelNetworkList(ctx, &alone, s.runtime) // The next Attach tries again.
	}
}

// onThread runs do, which may change its thread's namespace, and changes it back.
func onThread(do func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		home, err := netns.Get()
		if err != nil {
			done <- err
			return
		}
		defer home.Close()
		err = do()
		// A thread that cannot go home stays locked, and ends with this goroutine.
		if netns.Set(home) == nil {
			runtime.UnlockOSThread()
		}
		done <- err
	}()
	return <-done
}
