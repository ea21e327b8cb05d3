//go:build soak

// Package emulated runs the programs of the arm64 payloads under qemu's user emulation.
package emulated

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"leadline/lib/base/loop"
	"leadline/lib/base/pki"
	"leadline/lib/release/payload"
)

const patience = 5 * time.Minute

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func unpack(t *testing.T, role string) *payload.Payload {
	t.Helper()
	store := payload.Store{Dir: t.TempDir(), Charm: "leadline-" + role, Arch: "arm64"}
	p, err := store.Unpack(t.Context(), "../../build/payloads/"+role+"-arm64.tar.zst")
	must(t, err)
	return p
}

func emulate(ctx context.Context, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, "qemu-aarch64-static", args...)
}

// await runs a program until it passes and prints the text.
func await(t *testing.T, text string, args ...string) {
	t.Helper()
	var said []byte
	var err error
	passed := loop.NewBudget(patience).Until(t.Context(), func() bool {
		said, err = emulate(t.Context(), args...).CombinedOutput()
		return err == nil && strings.Contains(string(said), text)
	})
	if !passed {
		t.Fatalf("want %q from %q, got %v:\n%s", text, args, err, said)
	}
}

func TestProgramsTellTheirVersions(t *testing.T) {
	master, etcd := unpack(t, "master"), unpack(t, "etcd")
	for component, commands := range map[string][]string{
		"kubernetes": {
			"bin/kube-apiserver --version", "bin/kube-controller-manager --version", "bin/kube-scheduler --version",
			"bin/kubelet --version", "bin/kube-proxy --version", "bin/kubectl version --client",
		},
		"containerd": {"bin/containerd --version", "bin/containerd-shim-runc-v2 -v", "bin/ctr --version"},
		"crictl":     {"bin/crictl --version"},
		"runc":       {"bin/runc --version"},
		"pebble":     {"bin/pebble version --client"},
		"cni":        {"cni/bridge", "cni/host-local", "cni/portmap"},
	} {
		for _, command := range commands {
			await(t, master.Versions[component], strings.Fields(filepath.Join(master.Dir, command))...)
		}
	}
	await(t, etcd.Versions["etcd"], etcd.Bin("etcdutl"), "version")
}

// TestControlPlaneSchedulesADeployment has no kubelet, which cannot start containers under emulation.
func TestControlPlaneSchedulesADeployment(t *testing.T) {
	master, etcd, dir := unpack(t, "master"), unpack(t, "etcd"), t.TempDir()
	authority, err := pki.NewAuthority("emulated", time.Now())
	must(t, err)
	cert, key := filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key")
	must(t, authority.Ensure(cert, key, pki.Identity{Name: "api", Hosts: []string{"127.0.0.1"}}, time.Now()))
	store, peers, api := "http://127.0.0.1:"+freePort(t), "http://127.0.0.1:"+freePort(t), freePort(t)
	file := func(name, content string) string {
		path := filepath.Join(dir, name)
		must(t, os.WriteFile(path, []byte(content), 0o600))
		return path
	}
	kubeconfig := "--kubeconfig=" + file("kubeconfig", fmt.Sprintf(`current-context: x
contexts: [{name: x, context: {cluster: x, user: x}}]
clusters: [{name: x, cluster: {server: "https://127.0.0.1:%s", certificate-authority: %q}}]
users: [{name: x, user: {token: secret}}]`, api, file("ca.crt", string(authority.Cert))))
	kubectl := func(text string, args ...string) {
		t.Helper()
		await(t, text, append([]string{master.Bin("kubectl"), kubeconfig, "--cache-dir=" + dir}, args...)...)
	}

	serve(t, etcd.Bin("etcd"), "--data-dir="+filepath.Join(dir, "etcd"), "--listen-client-urls="+store, "--advertise-client-urls="+store,
		"--listen-peer-urls="+peers, "--initial-advertise-peer-urls="+peers, "--initial-cluster=default="+peers)
	await(t, "is healthy", etcd.Bin("etcdctl"), "--endpoints="+store, "endpoint", "health")
	serve(t, master.Bin("kube-apiserver"), "--etcd-servers="+store, "--bind-address=127.0.0.1", "--secure-port="+api,
		"--advertise-address=192.0.2.1", "--tls-cert-file="+cert, "--tls-private-key-file="+key, "--service-cluster-ip-range=10.96.0.0/16",
		"--service-account-issuer=emulated", "--service-account-key-file="+cert, "--service-account-signing-key-file="+key,
		"--token-auth-file="+file("tokens", "secret,admin,admin,system:masters"), "--disable-admission-plugins=TaintNodesByCondition")
	kubectl("ok", "get", "--raw=/readyz")
	serve(t, master.Bin("kube-controller-manager"), kubeconfig, "--secure-port=0", "--leader-elect=false", "--controllers=deployment,replicaset,serviceaccount")
	serve(t, master.Bin("kube-scheduler"), kubeconfig, "--secure-port=0", "--leader-elect=false")

	kubectl("created", "create", "--validate=false", "--filename="+file("node.yaml", `{apiVersion: v1, kind: Node, metadata: {name: arm}, status: {capacity: {pods: "9"}}}`))
	kubectl("created", "create", "deployment", "web", "--image=web")
	kubectl("arm", "get", "pods", "--output=jsonpath={.items[*].spec.nodeName}")
}

func freePort(t *testing.T) string {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	_, port, err := net.SplitHostPort(listener.Addr().String())
	must(t, err)
	return port
}

// serve runs a program until the test ends, and shows its log if that fails.
func serve(t *testing.T, args ...string) {
	t.Helper()
	var log strings.Builder
	server := emulate(t.Context(), args...)
	server.Stderr = &log
	must(t, server.Start())
	t.Cleanup(func() {
		if _ = server.Wait(); t.Failed() { // It was killed.
			t.Logf("%s:\n%s", filepath.Base(args[0]), &log)
		}
	})
}
