package node

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"leadline/lib/base/layout"
	"leadline/lib/machine/host"
)

func TestReservationScales(t *testing.T) {
	for size, want := range map[host.Size]string{
		{CPUs: 1, Memory: 1 << 30, Processes: 7500}:       "60m 256Mi, 225m 512Mi, 4096",
		{CPUs: 2, Memory: 4 << 30, Processes: 31000}:      "70m 448Mi, 250m 1408Mi, 4096",
		{CPUs: 4, Memory: 16 << 30, Processes: 127000}:    "90m 1024Mi, 300m 2624Mi, 16384",
		{CPUs: 64, Memory: 512 << 30, Processes: 4000000}: "690m 16384Mi, 1800m 16384Mi, 524288",
	} {
		worker, master := reservationFor(size, layout.Worker).config(), reservationFor(size, layout.Master).config()
		if got := fmt.Sprintf("%s %s, %s %s, %d", worker["cpu"], worker["memory"], master["cpu"], master["memory"], podProcesses(size)); got != want {
			t.Errorf("%+v: got %s, want %s", size, got, want)
		}
	}
}

func TestReservationEndsNoPod(t *testing.T) {
	asking := func(cpu, memory string, phase corev1.PodPhase) corev1.Pod {
		requests := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory)}
		return corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: requests}}}}, Status: corev1.PodStatus{Phase: phase}}
	}
	allocatable, share := reservation{2000, 4 << 30}, reservation{70, 448 * mebibyte}
	for name, c := range map[string]struct {
		pod  corev1.Pod
		used int64
		want reservation
	}{
		"room":             {asking("1930m", "3Gi", corev1.PodRunning), 1 << 30, share},
		"CPU requested":    {asking("1931m", "1Gi", corev1.PodRunning), 0, reservation{memory: share.memory}},
		"memory requested": {asking("1", "3900Mi", corev1.PodPending), 0, reservation{milliCPU: share.milliCPU}},
		"memory used":      {asking("0", "0", corev1.PodRunning), 3500 * mebibyte, reservation{milliCPU: share.milliCPU}},
		"finished":         {asking("2", "4Gi", corev1.PodSucceeded), 0, share},
	} {
		if got := (reservation{}).grow(share, roomBeside([]corev1.Pod{c.pod}, allocatable, c.used)); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestOperatorsReservationReplacesOnlyItsResource(t *testing.T) {
	ours := reservation{milliCPU: 70, memory: mebibyte}
	for options, want := range map[Options]reservation{
		{KubeletArgs: "v=2", KubeletConfig: "maxPods: 20"}: ours,
		{KubeletArgs: "kube-reserved=cpu=1"}:               {memory: mebibyte},
		{KubeletArgs: "reserved-cpus=0"}:                   {memory: mebibyte},
		{KubeletConfig: "systemReserved: {memory: 1Gi}"}:   {milliCPU: 70},
	} {
		if settings, err := options.Parse(); err != nil || settings.leftToCharm(ours) != want {
			t.Errorf("%+v: want %+v (%v)", options, want, err)
		}
	}
}
