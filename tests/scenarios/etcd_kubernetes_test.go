//go:build scenario

package scenarios

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"leadline/cmd/juju-leadline/model"
)

// backup is what an operator keeps outside the model.
type backup struct{ snapshot, sum, keys, passphrase, secret, clusterName string }

func (c *cluster) addSecret(name string, fields ...string) (uri string) {
	c.t.Helper()
	return c.exec("juju", append([]string{"add-secret", name}, fields...)...)
}

// lendSecret adds one until the scenario ends, for a cluster that later scenarios share.
func (c *cluster) lendSecret(name string, fields ...string) (uri string) {
	c.t.Helper()
	uri = c.addSecret(name, fields...)
	c.cleanup(func(context.Context) error {
		_, err := c.tryExec("", "juju", "remove-secret", uri)
		return err
	})
	return uri
}

func (c *cluster) tempFile(name, content string) string {
	c.t.Helper()
	path := filepath.Join(c.t.TempDir(), name)
	c.must(os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (c *cluster) clusterName() string {
	c.t.Helper()
	return c.on(0, `tr '\0' '\n' </proc/$(pgrep -x kube-controller)/cmdline | grep -e --cluster-name=`)
}

// TestEtcdBringsKubernetesBack follows docs/recovery.md: a restore in place, and one in a new model.
func TestEtcdBringsKubernetesBack(t *testing.T) {
	c := core(t)
	c.spoil()
	c.kubectl("create", "secret", "generic", "precious", "--from-literal=word=sounding")
	c.kubectl("create", "deployment", "web", "--image", c.smokeImage())
	c.kubectl("patch", "deployment", "web", "--type=json", `--patch=[{"op":"add","path":"/spec/template/spec/containers/0/args","value":["serve"]}]`)
	c.kubectl("rollout", "status", "deployment/web", "--timeout=2m")

	saved := backUp(c)
	restoreInPlace(c, saved)
	c.disconnect()
	restoreInNewModel(fresh(t, 2), saved)
}

func backUp(c *cluster) backup {
	saved := backup{snapshot: filepath.Join(c.t.TempDir(), "snapshot.db"), passphrase: c.tempFile("passphrase", "by the mark five"), clusterName: c.clusterName()}
	c.wantIn(c.run("etcd/0", "snapshot")["warning"], "no export", "export-keys")
	saved.secret = c.addSecret("export", "passphrase#file="+saved.passphrase)
	c.juju("grant-secret", "export", "kubernetes-master")
	saved.keys = c.tempFile("keys", c.run("kubernetes-master/leader", "export-keys", "secret="+saved.secret)["keys"])
	c.waitActive()

	taken := c.run("etcd/0", "snapshot", "target=/home/ubuntu")
	if taken["warning"] != "" {
		c.t.Errorf("after the export: %s", taken["warning"])
	}
	c.juju("scp", "etcd/0:"+taken["path"], saved.snapshot)
	saved.sum = taken["sha256"]
	return saved
}

func restoreInPlace(c *cluster, saved backup) {
	c.kubectl("delete", "secret", "precious")
	c.kubectl("create", "configmap", "later")
	c.juju("scp", saved.snapshot, "etcd/0:snapshot.db")
	c.run("etcd/0", "restore", "file=/home/ubuntu/snapshot.db", "sha256='"+saved.sum+"'")

	// With resourceVersion=0 the API server answers from its cache.
	c.eventually("the cache to follow the restore", unhurried, func() error {
		secrets, err := c.tryKubectl("get", "--raw", "/api/v1/namespaces/default/secrets?resourceVersion=0")
		return contains(secrets, err, `"precious"`)
	})
	c.waitActive()
	if cached := c.kubectl("get", "--raw", "/api/v1/namespaces/default/configmaps?resourceVersion=0"); strings.Contains(cached, `"later"`) {
		c.t.Errorf("the cache still holds what came after the snapshot: %s", cached)
	}
	// The controllers, the scheduler and kubelet all have to see a change for this to end.
	c.kubectl("scale", "deployment/web", "--replicas=2")
	c.kubectl("rollout", "status", "deployment/web", "--timeout=2m")
}

func restoreInNewModel(c *cluster, saved backup) {
	secret := c.addSecret("keys", "keys#file="+saved.keys, "passphrase#file="+saved.passphrase)
	c.deploy("kubernetes-core", "--overlay", c.tempFile("restore.yaml", "applications: {kubernetes-master: {options: {restore-keys: '"+secret+"'}}}\n"))
	c.waitFor("etcd, and a master that waits for the keys", settleLimit, allOf(active("etcd/0"), unitIs(master, model.Blocked, "juju grant-secret")))
	c.juju("scp", saved.snapshot, "etcd/0:snapshot.db")
	c.run("etcd/0", "restore", "file=/home/ubuntu/snapshot.db")
	c.juju("grant-secret", "keys", "kubernetes-master")
	c.waitActive()

	c.wantIn(c.kubectl("get", "secret", "precious", "--output=go-template={{.data.word | base64decode}}"), "sounding")
	if name := c.clusterName(); name != saved.clusterName {
		c.t.Errorf("the cluster %s came back as %s", saved.clusterName, name)
	}
	// The snapshot itself says that the pod runs, so only the pod can be believed.
	c.eventually("the workload", unhurried, func() error {
		pod, err := c.tryKubectl("get", "pods", "--selector=app=web", "--output=jsonpath={.items[0].metadata.name}")
		if err != nil {
			return err
		}
		reply, err := c.tryKubectl("get", "--raw", "/api/v1/namespaces/default/pods/"+pod+":8080/proxy/")
		return contains(reply, err, pod)
	})
}
