//go:build scenario

package scenarios

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"leadline/cmd/juju-leadline/model"
	"leadline/tests/lab"
)

// fetchKubeconfig is the documented command, into a new file. It also returns the name that user-delete takes for an administrator.
func (c *cluster) fetchKubeconfig(args ...string) (file, username string) {
	c.t.Helper()
	file = filepath.Join(c.t.TempDir(), "kubeconfig")
	_, username, _ = strings.Cut(c.exec("juju-leadline", append([]string{"kubeconfig", "--output", file}, args...)...), ", as ")
	return file, strings.TrimSuffix(username, ".")
}

// clientWith returns a client of one master, for whoever holds a whole kubeconfig.
func (c *cluster) clientWith(file string, machine lab.ID) kubernetes.Interface {
	c.t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", file)
	c.must(err)
	admin := c.restConfig()
	config.Dial, config.Proxy, config.Timeout = admin.Dial, admin.Proxy, admin.Timeout
	if machine != 0 {
		config.Host = "https://" + c.address(machine) + ":6443"
	}
	client, err := kubernetes.NewForConfig(config)
	c.must(err)
	return client
}

func listPods(ctx context.Context, client kubernetes.Interface) error {
	_, err := client.CoreV1().Pods(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{})
	return err
}

func (c *cluster) waitAdmitted(client kubernetes.Interface) {
	c.t.Helper()
	c.eventually("access", 30*time.Second, func() error { return listPods(c.t.Context(), client) })
}

func (c *cluster) waitRefused(client kubernetes.Interface) {
	c.t.Helper()
	c.eventually("the end of the credential", 20*time.Second, func() error {
		if err := listPods(c.t.Context(), client); !apierrors.IsUnauthorized(err) && !apierrors.IsForbidden(err) {
			return errors.Join(errors.New("it is not refused"), err)
		}
		return nil
	})
}

// asReader returns a way to run a shell command as a new Juju user who may only read the model.
func (c *cluster) asReader() func(script string) (string, error) {
	c.t.Helper()
	name, password, data := "reader-"+strings.ToLower(rand.Text()[:6]), rand.Text(), c.t.TempDir()
	uuid := c.juju("exec", "--unit", master, "--", "printenv", "JUJU_MODEL_UUID")
	current := c.juju("switch")
	c.juju("add-user", name)
	c.cleanup(func(context.Context) error {
		_, err := c.tryExec("", "juju", "remove-user", "--yes", name)
		return err
	})
	c.juju("grant", name, "read", current[strings.Index(current, ":")+1:])
	_, err := c.tryExec(password+"\n", "juju", "change-user-password", "--no-prompt", name)
	c.must(err)
	c.exec("sh", "-c", fmt.Sprintf(`cp "$JUJU_DATA/controllers.yaml" %s && export JUJU_DATA=%[1]s && echo %s | juju login --no-prompt --user %s`, data, password, name))
	return func(script string) (string, error) {
		return c.tryExec("", "env", "JUJU_DATA="+data, "JUJU_MODEL="+uuid, "sh", "-c", script)
	}
}

func TestCoreJujuKeepsNoCredentialForItsReaders(t *testing.T) {
	c := labCore(t)
	admin := c.run(master, "get-kubeconfig", "name=cy")
	user := c.run(master, "user-create", "name=bo", "role=view")
	c.restConfig() // The lab has its own kubeconfig sealed.
	reader := c.asReader()
	for name, results := range map[string]map[string]string{admin["username"]: admin, "bo": user} {
		file := c.tempFile("kubeconfig", results["kubeconfig"])
		c.wantIn(c.kubectl("--kubeconfig", file, "auth", "whoami"), results["username"])
		c.wantIn(c.juju("show-secret", "--reveal", results["secret"]), "current-context")
		said, err := reader("kubectl --kubeconfig " + file + " get pods </dev/null")
		if err == nil || !strings.Contains(err.Error(), "permission denied") {
			t.Errorf("with the result for %s, a reader of the model got %q, %v", name, said, err)
		}
		c.run(master, "user-delete", "name="+name)
		if left, err := c.tryExec("", "juju", "show-secret", results["secret"]); err == nil {
			t.Errorf("Juju still has the secret of %s: %s", name, left)
		}
	}
	kept, err := reader(`juju operations --actions get-kubeconfig,user-create --format=yaml | sed -n 's/^"\([0-9]*\)":$/\1/p' | xargs -n1 juju show-operation`)
	c.must(contains(kept, err, "current-context", "sealed"))
	for _, field := range []string{"client-key-data", "token:", "PRIVATE KEY"} {
		if strings.Contains(kept, field) {
			t.Errorf("a reader of the model sees %s", field)
		}
	}
}

func TestCoreKubeconfigIsNamedAndRevocable(t *testing.T) {
	c := labCore(t)
	file, username := c.fetchKubeconfig()
	c.wantIn(username, "admin:admin:")
	c.wantIn(c.run(master, "user-list")["admins"], username)
	c.kubectl("--kubeconfig", file, "get", "secrets")
	c.wantIn(c.on(0, "grep -F '"+username+"' /var/log/kubernetes/audit.log"), `"resource":"secrets"`)

	// A client of its own, so that the cloud and its credential go with the scenario.
	c.cleanup(func(context.Context) error {
		_, err := c.tryExec("", "sh", "-c", "kubectl get clusterrolebindings,clusterroles,serviceaccounts -n kube-system -o name | grep /juju-credential- | xargs -r kubectl delete -n kube-system")
		return err
	})
	data := t.TempDir()
	c.exec("env", "JUJU_DATA="+data, "KUBECONFIG="+file, "juju", "add-k8s", "--client", "sounded")
	clouds, err := os.ReadFile(filepath.Join(data, "clouds.yaml"))
	c.must(contains(string(clouds), err, "sounded"))

	c.run(master, "user-delete", "name="+username)
	c.waitRefused(c.clientWith(file, 0))
	_, err = c.tryKubectl("--kubeconfig", file, "get", "secrets")
	c.wantIn(fmt.Sprint(err), "this credential is revoked")
}

// nodeReads returns the HTTP status that the first worker's machine gets for a list of Nodes.
func (c *cluster) nodeReads() string {
	c.t.Helper()
	return c.on(1, "curl -s -o /dev/null -w '%{http_code}' "+nodeCredentials+"https://"+c.address(0)+":6443/api/v1/nodes")
}

const nodeCredentials = "--cacert " + workerPKI + "/ca.crt --cert " + workerPKI + "/node.crt --key " + workerPKI + "/node.key "

func TestLongWhoIsOutStaysOut(t *testing.T) {
	c := labCore(t)
	c.spoil()
	name := c.nodeOn(1)
	goneUser, _ := c.fetchKubeconfig("--user", "al", "--role", "view")
	keptUser, _ := c.fetchKubeconfig("--user", "bo", "--role", "view")
	goneAdmin, username := c.fetchKubeconfig()
	revoked := []kubernetes.Interface{c.clientWith(goneUser, 0), c.clientWith(goneAdmin, 0)}
	for _, client := range revoked {
		c.waitAdmitted(client)
	}
	snapshot := c.run("etcd/0", "snapshot")["path"]
	c.run(master, "user-delete", "name=al")
	c.run(master, "user-delete", "name="+username)

	c.juju("remove-relation", "kubernetes-master", "kubernetes-worker")
	c.waitStatus(master, model.Blocked, unhurried, "relation is missing")
	c.updateStatus(master)
	if _, err := c.tryNode(name); err != nil || c.nodeReads() != "200" {
		t.Errorf("with only its relation removed the node gets %s, and its Node %v", c.nodeReads(), err)
	}
	c.relateMasters("kubernetes-worker")
	c.waitStatus(master, model.Active, unhurried, "1 of 1 workers ready")

	removeByForce(c, name)

	stop := c.steadily(func(ctx context.Context) {
		for i, client := range revoked {
			if listPods(ctx, client) == nil {
				t.Errorf("revoked credential %d works during the restore", i)
			}
		}
	})
	before := c.pids(0, "kube-apiserver")
	c.run("etcd/0", "restore", "file="+snapshot)
	c.eventually("the restored cluster, without what was revoked", unhurried, func() error {
		if now, err := c.tryOn(0, "pgrep -x kube-apiserver"); err != nil || now == before {
			return errors.Join(errors.New("the API server has yet to restart"), err)
		}
		left, err := c.tryKubectl("get", "nodes,serviceaccounts", "--namespace=leadline-users", "--output=name")
		if err == nil && (strings.Contains(left, "/"+name) || strings.Contains(left, "/al")) {
			err = errors.New("it holds " + left)
		}
		return err
	})
	stop()
	c.waitAdmitted(c.clientWith(keptUser, 0))
	c.wantIn(c.nodeReads(), "403")

	successor := c.addMachine()
	c.fault("hostname", successor, 1)
	c.juju("add-unit", "kubernetes-worker", "--to", successor.String())
	c.waitStatus(workerUnit(1), model.Active, settleLimit, name)
	c.servePod("landed", name)
	c.wantIn(c.nodeReads(), "403")
}

// removeByForce takes the first worker's machine out of the model, and leaves it powered.
func removeByForce(c *cluster, name string) {
	c.on(1, "systemd-run --unit=watcher curl -sN -o /root/watched "+nodeCredentials+"https://"+c.address(0)+":6443/api/v1/nodes?watch=true")
	c.eventually("the node's watch", unhurried, func() error { _, err := c.tryOn(1, "test -s /root/watched"); return err })
	c.juju("remove-machine", "--force", "--no-wait", "--no-prompt", "1")
	c.eventually("the end of its Node, its certificate and its watch", 30*time.Second, func() error {
		_, err := c.tryNode(name)
		watch, _ := c.tryOn(1, "systemctl is-active watcher")
		if reads := c.nodeReads(); !apierrors.IsNotFound(err) || reads != "403" || watch == "active" {
			return fmt.Errorf("its Node gives %w, it gets %s, and its watch is %s", err, reads, watch)
		}
		return nil
	})
	c.on(1, "pgrep -x kubelet")
	c.kubectl("run", "homeless", "--image", c.smokeImage(), "--", "serve")
	c.kubectl("wait", "--for=condition=PodScheduled=false", "pod/homeless")
}
