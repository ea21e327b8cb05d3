// Package netnstest gives a test two network namespaces of its own, joined by a cable.
package netnstest

import (
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/vishvananda/netns"
)

// inside is set in the process that has the namespace.
const inside = "LEADLINE_TEST_NETNS"

// Pair is the test's own namespace, where eth0 has Addr, and its peer's, where eth0 has PeerAddr.
type Pair struct {
	Addr, PeerAddr netip.Addr

	t    *testing.T
	peer int
}

// Run runs the test again in a new process, since only so are all its goroutines in the namespace, and calls body there.
func Run(t *testing.T, body func(Pair)) {
	t.Helper()
	if os.Getenv(inside) == t.Name() {
		body(join(t))
		return
	}
	for _, program := range []string{"ip", "tc", "nft", "nsenter"} {
		if _, err := exec.LookPath(program); err != nil || os.Geteuid() != 0 {
			t.Skipf("this needs root and %s", program)
		}
	}
	child := isolated(t, "/proc/self/exe", "-test.v", "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
	child.Env = append(os.Environ(), inside+"="+t.Name())
	switch output, err := child.CombinedOutput(); {
	case child.Process == nil:
		t.Skipf("cannot make a network namespace: %v", err)
	case err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()+" "):
		t.Errorf("%v\n%s", err, output)
	}
}

func isolated(t *testing.T, program string, args ...string) *exec.Cmd {
	command := exec.CommandContext(t.Context(), program, args...)
	command.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	return command
}

func join(t *testing.T) Pair {
	// It ends with its input, and so with this process.
	holder := isolated(t, "cat")
	input, err := holder.StdinPipe()
	if err == nil {
		err = holder.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = input.Close(), holder.Wait() })
	p := Pair{Addr: netip.MustParseAddr("192.0.2.1"), PeerAddr: netip.MustParseAddr("192.0.2.2"), t: t, peer: holder.Process.Pid}
	const up = "; ip link set lo up; ip link set eth0 up"
	p.Sh("ip link add eth0 type veth peer name eth0 netns " + strconv.Itoa(p.peer) + "; ip address add 192.0.2.1/24 dev eth0" + up)
	p.PeerSh("ip address add 192.0.2.2/24 dev eth0" + up)
	// The kernel takes a moment to let a device with a new carrier send.
	const running = "until ip link show eth0 | grep -q 'state UP'; do sleep 0.05; done"
	p.Sh(running)
	p.PeerSh(running)
	return p
}

// Sh runs a script in the test's namespace, and returns its output.
func (p Pair) Sh(script string) string {
	p.t.Helper()
	return p.run("sh", "-ec", script)
}

// PeerSh runs one in the peer's.
func (p Pair) PeerSh(script string) string {
	p.t.Helper()
	return p.run("nsenter", "--net", "--target", strconv.Itoa(p.peer), "sh", "-ec", script)
}

func (p Pair) run(program string, args ...string) string {
	p.t.Helper()
	output, err := exec.CommandContext(p.t.Context(), program, args...).CombinedOutput()
	if err != nil {
		p.t.Fatalf("%s: %v: %s", args[len(args)-1], err, output)
	}
	return string(output)
}

// InPeer runs do on a thread in the peer's namespace. The sockets that it opens stay there.
func (p Pair) InPeer(do func() error) {
	p.t.Helper()
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // The thread ends with the goroutine.
		peer, err := netns.GetFromPid(p.peer)
		if err == nil {
			defer peer.Close()
			err = netns.Set(peer)
		}
		if err == nil {
			err = do()
		}
		done <- err
	}()
	if err := <-done; err != nil {
		p.t.Fatal(err)
	}
}
