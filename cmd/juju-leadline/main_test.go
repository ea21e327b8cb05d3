package main

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"leadline/cmd/juju-leadline/model"
	"leadline/lib/base/reason"
)

func sampleModels() controller {
	return controller{
		{name: "well", workers: 2},
		{name: "cut", workers: 20, cause: always(noTraffic()), firstRelease: "worker/3"},
		{name: "off", workers: 2, silent: "worker/1"},
		{name: "theirs", workers: 2, cause: always(noTraffic()), refusal: errors.New("permission denied")},
		{name: "shop", foreign: true},
	}
}

func TestExitCodes(t *testing.T) {
	for line, want := range map[string]struct {
		code int
		text string
	}{
		"--description":                    {0, "Find out why"},
		"--help":                           {0, "collect"},
		"wait --help":                      {0, "--patience"},
		"why":                              {0, "Model home:admin/well: 3 of 3 units active.\n"},
		"matrix":                           {0, "3 of 3 probes passed"},
		"inventory":                        {0, "master/0 and 2 more  ca    ca    well"},
		"inventory -m cut":                 {1, "Ending soon:\n  ca of cut, on 2000-01-08"},
		"inventory -m off":                 {1, "worker/1: no answer within 30s"},
		"why -m cut":                       {1, "1 root cause"},
		"-m cut why":                       {1, "1 root cause"},
		"matrix --model=cut":               {1, "6443/tcp from worker/0 to master/0"},
		"why -m off":                       {1, "blocked: machine 2 does not answer"},
		"why -m off --timeout 1s":          {1, "waiting: machine 2 does not answer"},
		"matrix -m off":                    {1, "worker/1: no answer within 30s"},
		"why -moff --timeout 5":            {1, "no answer within 5s"},
		"why -m theirs":                    {1, "blocked: no traffic"},
		"matrix -m theirs":                 {1, "permission denied"},
		"why -m absent":                    {1, "ERROR cannot find model absent"},
		"whey":                             {2, "unrecognized command"},
		"why now":                          {2, "unrecognized args"},
		"why --format xml":                 {2, "want tabular, json or yaml"},
		"wait --timeout soon":              {2, "such as 90s"},
		"wait --patience=-1s":              {2, "above zero"},
		"kubeconfig --role view":           {2, "need --user"},
		"kubeconfig --user bo":             {2, "needs --output"},
		"kubeconfig -o - --application db": {1, "has no db"},
		"kubeconfig -o - --user bo":        {0, "token: user-create:bo"},
		"collect --lines 0":                {2, "1 or more"},
	} {
		t.Run(line, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { sampleModels().run(t, t.TempDir(), line).expect(t, want.code, want.text) })
		})
	}
}

func TestWhyFoldsTwentyWorkers(t *testing.T) {
	const want = `Model home:admin/cut: 1 of 21 units active, 1 root cause.

blocked: no traffic to master/0 10.0.0.1 (6443/tcp, all ports)
  fix       allow internal traffic
  code      no-traffic
  units     worker/0 to worker/19
  flags     network.reachable > worker.started
  evidence  timeout[2J
`
	if diff := cmp.Diff(want, sampleModels().run(t, "", "why -m cut").stdout); diff != "" {
		t.Errorf("why (-want +got):\n%s", diff)
	}
}

func TestFormatsHoldOneDocument(t *testing.T) {
	for _, line := range []string{"why --format JSON", "why --format=yaml", "wait --format json"} {
		synctest.Test(t, func(t *testing.T) {
			got := sampleModels().run(t, "", line+" -m cut")
			var d diagnosis
			err := yaml.UnmarshalStrict([]byte(got.stdout), &d)
			if err != nil || got.code != 1 || strings.Contains(got.stdout, "{}") || len(d.Findings) != 1 || len(d.Findings[0].Units) != 20 {
				t.Errorf("%s: error %v, exit code %d:\n%s", line, err, got.code, got.stdout)
			}
		})
	}
}

func TestTheWrongModelIsNamedWithTheRightOnes(t *testing.T) {
	for _, command := range []string{"why", "matrix", "wait", "collect"} {
		dir := t.TempDir()
		sampleModels().run(t, dir, command+" -m shop").expect(t, 1, "model home:admin/shop has none of Leadline's charms", "-m home:admin/well  (master, worker)")
		controller{{name: "shop", foreign: true}}.run(t, dir, command).expect(t, 1, "in no other model on controller home")
		if left := filesIn(t, dir); len(left) > 0 {
			t.Errorf("%s left %q", command, left)
		}
	}
}

func TestWait(t *testing.T) {
	during := func(from, to time.Duration, cause *reason.Reason) func(time.Duration) *reason.Reason {
		return func(now time.Duration) *reason.Reason {
			if now < from*time.Second || now >= to*time.Second {
				return nil
			}
			return cause
		}
	}
	starting := reason.Waiting("starting", "kubelet is starting")
	for name, test := range map[string]struct {
		model   fakeModel
		options string
		code    int
		seconds time.Duration
		texts   []string
	}{
		"active already":     {fakeModel{}, "", 0, 3, []string{"2 of 2 units active"}},
		"waiting for long":   {fakeModel{cause: during(0, 200, starting)}, "", 0, 203, []string{"1/2  worker/0 waiting  kubelet is starting", "200s  2/2  worker/0 active"}},
		"a hook starts late": {fakeModel{cause: during(2, 10, starting)}, "", 0, 13, nil},
		"blocked briefly":    {fakeModel{cause: during(0, 30, noTraffic())}, "", 0, 33, nil},
		"blocked for good":   {fakeModel{cause: always(noTraffic())}, "", 1, 45, []string{"fix       allow internal traffic", "ERROR worker/0 has been blocked for 45s"}},
		"a lower limit":      {fakeModel{cause: always(noTraffic())}, "--patience 5s", 1, 5, nil},
		"out of time":        {fakeModel{cause: always(starting)}, "--timeout 2m", 1, 120, []string{"waiting: kubelet is starting", "did not settle within 2m0s"}},
		"controller restart": {fakeModel{cause: during(0, 20, starting), dropAt: 5 * time.Second}, "", 0, 23, []string{"connecting again"}},
		"blocked on and off": {fakeModel{cause: func(now time.Duration) *reason.Reason {
			if now/time.Second == 40 {
				return starting
			}
			return during(0, 80, noTraffic())(now)
		}}, "", 0, 83, nil},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				test.model.workers = 1
				got := controller{&test.model}.run(t, "", "wait "+test.options)
				got.expect(t, test.code, test.texts...)
				if want := test.seconds * time.Second; got.took < want || got.took > want+time.Second {
					t.Errorf("it took %s, want %s", got.took, want)
				}
			})
		})
	}
}

func TestListUnits(t *testing.T) {
	const want = "a/0, a/1, a/2, a/8 to a/11, b/12"
	if got := listUnits(strings.Fields("a/0 a/1 a/2 a/8 a/9 a/10 a/11 b/12")); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestColour(t *testing.T) {
	if got := (screen{colour: true}).paint(model.Blocked, "x"); got != "\x1b[31mx\x1b[0m" {
		t.Errorf("blocked is %q", got)
	}
}
