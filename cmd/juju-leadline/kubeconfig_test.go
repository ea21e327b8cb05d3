package main

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"leadline/cmd/juju-leadline/model"
)

func TestKubeconfigKeepsTheOtherClusters(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, ".kube", "config")
	t.Setenv("KUBECONFIG", file)
	sampleModels().run(t, dir, "kubeconfig").expect(t, 0, "the context well, as get-kubeconfig:al")
	sampleModels().run(t, dir, "kubeconfig -m cut --name bo").expect(t, 0, "the context cut, as get-kubeconfig:bo")
	config, err := clientcmd.LoadFromFile(file)
	if err != nil || config.CurrentContext != "cut" || len(config.Clusters) != 2 || config.AuthInfos["well"].Token != "get-kubeconfig:al" {
		t.Errorf("got %+v, %v", config, err)
	}

	const notes = "these: [are my notes"
	if err := os.WriteFile(file, []byte(notes), 0o600); err != nil {
		t.Fatal(err)
	}
	sampleModels().run(t, dir, "kubeconfig").expect(t, 1, "cannot add to "+file)
	if left, _ := os.ReadFile(file); string(left) != notes {
		t.Errorf("a file that is no kubeconfig now holds %q", left)
	}
}

func TestAMasterHasHeardOnceItIsIdleAgain(t *testing.T) {
	in := func(agent model.State, since int64) model.Unit {
		return model.Unit{Name: "master/1", Agent: agent, AgentSince: time.Unix(since, 0)}
	}
	for now, want := range map[model.Unit]bool{in(model.Idle, 1): false, in(model.Executing, 2): false, in(model.Idle, 2): true, in("lost", 1): true} {
		if got := ranHook(in(model.Idle, 1), model.Status{Applications: []model.Application{{Units: []model.Unit{now}}}}); got != want {
			t.Errorf("%s since %d: got %t", now.Agent, now.AgentSince.Unix(), got)
		}
	}
}
