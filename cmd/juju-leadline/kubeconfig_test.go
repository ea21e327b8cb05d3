package main

import (
	"os"
	"path/filepath"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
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
