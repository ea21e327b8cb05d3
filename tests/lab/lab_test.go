package lab

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"leadline/cmd/juju-leadline/model"
	"leadline/lib/base/disk"
)

func TestAControllerIsBloatedByAllItsFiles(t *testing.T) {
	controller := &machine{Dir: t.TempDir()}
	for n, want := range []bool{false, true} {
		file := controller.path("upper", "db", fmt.Sprint("collection-", n))
		if err := errors.Join(disk.Write(file, nil, disk.Private), os.Truncate(file, controllerDiskLimit*2/3)); err != nil {
			t.Fatal(err)
		}
		if got := controller.bloated(); got != want {
			t.Errorf("with %d large files, bloated is %t", n+1, got)
		}
	}
}

func TestRule(t *testing.T) {
	for _, test := range []struct {
		rule Rule
		want string
	}{
		{Rule{Verdict: Drop}, "counter drop"},
		{Rule{Established: true, Verdict: Accept}, "ct state established,related counter accept"},
		{
			Rule{From: netip.MustParsePrefix("10.77.0.9/24"), Protocol: TCP, Ports: Ports{2379, 2380}, Verdict: Reset},
			"ip saddr 10.77.0.0/24 meta l4proto tcp th dport { 2379-2380 } counter reject with tcp reset",
		},
		{Rule{LongerThan: 1400, Percent: 5, Verdict: Drop}, "ip length > 1400 numgen random mod 100 < 5 counter drop"},
		{Rule{}, `unknown verdict ""`},
		{Rule{Protocol: "tcp; flush ruleset", Verdict: Drop}, `unknown protocol "tcp; flush ruleset"`},
		{Rule{Protocol: UDP, Verdict: Reset}, "only tcp can be reset"},
		{Rule{Ports: Port(22), Verdict: Drop}, "only tcp and udp have ports"},
		{Rule{Protocol: UDP, Ports: Ports{2, 1}, Verdict: Drop}, "ports 2-1 are out of order"},
	} {
		got, err := test.rule.nft()
		if err != nil {
			got = err.Error()
		}
		if got != test.want {
			t.Errorf("%+v: got %q, want %q", test.rule, got, test.want)
		}
	}
}

func TestAim(t *testing.T) {
	for _, test := range []struct {
		fault  string
		target Target
		want   string
	}{
		{"internal-traffic", Target{}, "{[] }"},
		{"worker-pair", Target{}, "{[1 2] }"},
		{"worker-pair", Target{Machines: []ID{3}}, "{[3 2] }"},
		{"crash-loop", Target{}, "{[1] kube-proxy}"},
		{"crash-loop", Target{Machines: []ID{0}, Program: "etcd"}, "{[0] etcd}"},
		{"worker-pair", Target{Machines: []ID{2}}, "machine 2 cannot be its own peer"},
		{"swap", Target{Machines: []ID{0, 1}}, "the usage is swap [MACHINE=1]"},
		{"swap", Target{Program: "etcd"}, "takes no program"},
		{"swap", Target{Machines: []ID{Controller}}, "leave the controller alone"},
	} {
		fault, err := findFault(test.fault)
		if err != nil {
			t.Fatal(err)
		}
		target, err := fault.aim(test.target)
		got := fmt.Sprint(target)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("%s at %v: got %q, want %q", test.fault, test.target, got, test.want)
		}
	}
}

func TestManualListsEveryFault(t *testing.T) {
	manual, err := os.ReadFile("../../docs/lab.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, fault := range Faults() {
		if row := fmt.Sprintf("| `%s` | %s |", fault.Usage(), fault.Summary); !strings.Contains(string(manual), row) {
			t.Errorf("docs/lab.md lacks the row\n%s", row)
		}
	}
}

func TestCgroupsUnder(t *testing.T) {
	for name, test := range map[string]struct {
		files []string
		own   string
		want  []string
	}{
		"version 2": {[]string{"cgroup.controllers"}, "0::/user.slice/session-1.scope\n", []string{"m"}},
		"hybrid": {
			[]string{"systemd/tasks", "cpu,cpuacct/job/tasks", "unified/cgroup.procs"},
			"3:name=systemd:/\n2:cpu,cpuacct:/job\n1:rdma:/\n0::/\n",
			[]string{"systemd/m", "cpu,cpuacct/job/m", "unified/m"},
		},
		"container": {[]string{"memory/tasks"}, "1:memory:/docker/abc\n", []string{"memory/m"}},
	} {
		root := t.TempDir()
		for _, file := range test.files {
			if err := disk.Write(filepath.Join(root, file), nil, disk.Public); err != nil {
				t.Fatal(err)
			}
		}
		var got []string
		for _, dir := range cgroupsUnder(root, test.own, "m") {
			got = append(got, strings.TrimPrefix(dir, root+"/"))
		}
		if diff := cmp.Diff(test.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestDemoFailsOnlyWhenStuck(t *testing.T) {
	began := time.Now()
	progress := newProgress(io.Discard, began)
	for _, step := range []struct {
		after   time.Duration
		state   model.State
		message string
		fails   bool
	}{
		{0, model.Maintenance, "unpacking", false},
		{2 * demoStall, model.Maintenance, "unpacking", false},
		{3 * demoStall, model.Blocked, "no relation", false},
		{4 * demoStall, model.Blocked, "no traffic", false},
		{5 * demoStall, model.Blocked, "no traffic", true},
		{5 * demoStall, model.Error, "hook failed", true},
	} {
		unit := model.Unit{Name: "worker/0", State: step.state, Message: step.message}
		err := progress.observe(model.Status{Applications: []model.Application{{Units: []model.Unit{unit}}}}, began.Add(step.after))
		if (err != nil) != step.fails || err != nil && err.Error() != unit.String() {
			t.Errorf("%s after %s: got error %v", unit, step.after, err)
		}
	}
}

func FuzzParseID(f *testing.F) {
	for _, seed := range []string{"0", "99", "100", "-1", "controller", "0/lxd/1", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		id, err := ParseID(text)
		if err != nil {
			return
		}
		if again, err := ParseID(id.String()); err != nil || again != id {
			t.Errorf("%q is machine %s, which reads back as %s, error %v", text, id, again, err)
		}
		if address := id.address(); !netip.MustParsePrefix(Subnet).Contains(address) || address.Less(Controller.address()) {
			t.Errorf("%q is a machine at %s", text, address)
		}
	})
}
