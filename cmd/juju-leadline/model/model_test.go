package model

import (
	"context"
	"errors"
	"io"
	"net"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/juju/juju/api/client/action"
	"github.com/juju/juju/rpc/params"

	"leadline/lib/base/disk"
)

func TestConvertStatus(t *testing.T) {
	status := convertStatus(&params.FullStatus{
		Machines: map[string]params.MachineStatus{
			"10": {InstanceStatus: params.DetailedStatus{Status: "provisioning error", Info: "quota exceeded"}},
			"2":  {Containers: map[string]params.MachineStatus{"2/lxd/0": {}}},
		},
		Applications: map[string]params.ApplicationStatus{
			"logs": {Charm: "ch:amd64/jammy/grafana-agent-12"},
			"gpu": {Charm: "local:jammy/leadline-worker-3", Units: map[string]params.UnitStatus{
				"gpu/10": {Machine: "10", Leader: true, WorkloadStatus: params.DetailedStatus{Status: "blocked", Info: "no traffic"}},
				"gpu/9":  {Machine: "2", Subordinates: map[string]params.UnitStatus{"logs/0": {}}},
			}},
		},
	})
	var got []string
	for _, unit := range status.Units() {
		got = append(got, unit.Name+" "+unit.Charm+" "+unit.Machine)
	}
	for _, machine := range status.Machines {
		got = append(got, machine.ID)
	}
	want := []string{"gpu/9 leadline-worker 2", "gpu/10 leadline-worker 10", "logs/0 grafana-agent 2", "2", "2/lxd/0", "10"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("units and machines (-want +got):\n%s", diff)
	}
	if leader, _ := status.Unit("gpu/leader"); leader.String() != "gpu/10 blocked: no traffic" {
		t.Errorf("the leader is %q", leader)
	}
	if machine, _ := status.Machine("10"); machine.Failure != "quota exceeded" {
		t.Errorf("machine 10 is %+v", machine)
	}
	if apps := status.Running("leadline-worker"); len(apps) != 1 || apps[0].Name != "gpu" {
		t.Errorf("the worker applications are %v", apps)
	}
}

func TestSettled(t *testing.T) {
	for name, test := range map[string]struct {
		units []Unit
		want  bool
	}{
		"no units":       {nil, false},
		"active, idle":   {[]Unit{{State: Active, Agent: Idle}}, true},
		"a hook runs":    {[]Unit{{State: Active, Agent: Executing}}, false},
		"one is waiting": {[]Unit{{State: Active, Agent: Idle}, {State: Waiting, Agent: Idle}}, false},
	} {
		if got := (Status{Applications: []Application{{Units: test.units}}}).Settled(); got != test.want {
			t.Errorf("%s: got %t, want %t", name, got, test.want)
		}
	}
}

func TestFailedActionKeepsItsResults(t *testing.T) {
	result := convertResult("etcd/0", "explain", action.ActionResult{
		Status: "failed", Message: "no quorum",
		Output: map[string]any{"return-code": 0.0, "report": map[string]any{"json": `{"Members":3}`}},
	})
	if failure, ok := errors.AsType[*Failure](result.Err); !ok || failure.Error() != "explain failed on etcd/0: no quorum" {
		t.Errorf("the error is %v", result.Err)
	}
	var report struct{ Members int }
	if err := result.Decode("report.json", &report); err != nil || report.Members != 3 {
		t.Errorf("decoded %+v, error %v", report, err)
	}
	if err := result.Decode("absent", &report); err == nil {
		t.Error("decoded a key that is not there")
	}
	if got, want := result.String(), "report.json: {\"Members\":3}\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestCommandOutput(t *testing.T) {
	for want, result := range map[string]Result{
		"out\nerr\n":     {Values: map[string]string{"stdout": "out\n", "stderr": "err\n"}},
		"caf\uFFFD ok\n": {Values: map[string]string{"stdout": "Y2Fm6SBvawo=", "stdout-encoding": "base64"}},
	} {
		if got := result.Output(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestFind(t *testing.T) {
	dir := t.TempDir()
	for name, content := range map[string]string{
		"controllers.yaml": "controllers: {home: {uuid: a}, work: {uuid: b}}\ncurrent-controller: home\n",
		"accounts.yaml":    "controllers: {home: {user: admin}, work: {user: ops}}\n",
		"models.yaml": `controllers:
  home: {current-model: admin/one, models: {admin/one: {uuid: u1, type: iaas}, guest/two: {uuid: u2, type: iaas}}}
  work: {models: {ops/one: {uuid: u3, type: iaas}}}
`,
	} {
		if err := disk.Write(filepath.Join(dir, name), []byte(content), disk.Private); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("JUJU_DATA", dir)
	t.Setenv("JUJU_CONTROLLER", "")
	for _, test := range []struct {
		options   Options
		env, want string
	}{
		{Options{}, "", "home:admin/one u1"},
		{Options{Model: "guest/two"}, "", "home:guest/two u2"},
		{Options{Model: "work:one"}, "", "work:ops/one u3"},
		{Options{Model: "one", Controller: "work"}, "", "work:ops/one u3"},
		{Options{}, "work:one", "work:ops/one u3"},
		{Options{Controller: "home"}, "work:one", "home:admin/one u1"},
		{Options{Model: "one"}, "guest/two", "home:admin/one u1"},
		{Options{DataDir: dir}, "work:one", "home:admin/one u1"},
		{Options{Model: "work:"}, "", "work has no current one"},
		{Options{Model: "away:one"}, "", "controller away not found"},
		{Options{DataDir: t.TempDir()}, "", "cannot find a controller"},
	} {
		t.Setenv("JUJU_MODEL", test.env)
		model, err := Find(t.Context(), test.options)
		got := model.String() + " " + model.UUID
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("%+v with JUJU_MODEL=%s: got %q, want %q", test.options, test.env, got, test.want)
		}
	}
}

func TestRelayDialsThroughTheCaller(t *testing.T) {
	relay, err := startRelay(t.Context(), func(_ context.Context, _, address string) (net.Conn, error) {
		near, far := net.Pipe()
		go func() {
			defer far.Close()
			_, _ = io.WriteString(far, address)
		}()
		return near, nil
	}, "controller:17070")
	if err != nil {
		t.Fatal(err)
	}
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", relay)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if got, err := io.ReadAll(conn); err != nil || string(got) != "controller:17070" {
		t.Errorf("read %q, error %v", got, err)
	}
}
