package netpolicy

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func TestAPodWaitsOnlyForRulesThatMayConcernIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := Gate{t.TempDir()}
		enter := func(namespace string, meanwhile func()) string {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			began := time.Now()
			time.AfterFunc(time.Second, meanwhile)
			err := gate.enter(ctx, namespace, arrival{Sandbox: "one", At: began})
			took := time.Since(began).Truncate(time.Second)
			time.Sleep(2 * time.Second)
			return fmt.Sprint(took, " ", err)
		}
		guard := func() { must(t, gate.Set(Guard{Namespaces: []string{"shop"}, Failure: "no ipset"})) }
		var earlier []arrival
		for _, step := range []struct {
			namespace string
			meanwhile func()
			want      string
		}{
			{"free", func() {}, "30s NetworkPolicy is not enforced: the node's agent"},
			{"free", guard, "1s <nil>"},
			{"free", func() {}, "0s <nil>"},
			{"shop", func() { earlier = gate.arrivals(); gate.admit(earlier) }, "1s <nil>"},
			{"shop", func() { gate.admit(earlier) }, "30s NetworkPolicy is not enforced: no ipset"},
		} {
			if got := enter(step.namespace, step.meanwhile); !strings.HasPrefix(got, step.want) {
				t.Errorf("got %q, want %q", got, step.want)
			}
		}
		if must(t, gate.leave("one")); len(gate.arrivals()) > 0 {
			t.Errorf("a pod that has left is listed: %v", gate.arrivals())
		}
	})
}

func TestAnArrivalOutranksWhatTheAPISaysSinceBeforeAReboot(t *testing.T) {
	here := place{gate: Gate{t.TempDir()}, node: "here", host: "192.0.2.1"}
	must(t, here.gate.Set(Guard{}))
	back, away, kept := runningPod("back", "here", "10.1.0.2"), runningPod("not-back", "here", "10.1.0.3"), runningPod("old", "here", "10.1.0.4")
	back.UID = "back"
	for i, a := range []arrival{{UID: "back", IP: "10.1.0.9"}, {UID: "back", IP: "10.1.0.3", IP6: "fd00::3"}, {UID: "deleted", IP: "10.1.0.4"}} {
		a.Sandbox, a.At = fmt.Sprint(9-i), time.Unix(int64(i), 0)
		must(t, here.gate.enter(t.Context(), "shop", a))
	}
	got := ""
	for _, pod := range here.list([]*corev1.Pod{back, away, kept}, nil).pods[1:] {
		got += fmt.Sprint(pod.Name, pod.Status.PodIPs)
	}
	if want := "back[{10.1.0.3} {fd00::3}]old[{10.1.0.4}]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
