//go:build scenario

package scenarios

import (
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"leadline/cmd/juju-leadline/model"
	"leadline/lib/base/disk"
	"leadline/tests/lab"
)

// site is where the scenarios run: the lab, or a model of someone's own.
type site interface {
	Command(ctx context.Context, name string, args ...string) *exec.Cmd
	Shell(ctx context.Context, machine lab.ID, command string) (*exec.Cmd, error)
	Connect(ctx context.Context) (*model.Client, error)
	RESTConfig(ctx context.Context) (*rest.Config, error)
}

// ownModel is the site of `make acceptance`. The scenarios deploy one cluster there, and destroy nothing.
type ownModel struct {
	name, build string
	used        bool
}

func openOwnModel(ctx context.Context, name, build string) (*ownModel, error) {
	m := &ownModel{name: name, build: build}
	client, err := m.Connect(ctx)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	status, err := client.Status(ctx)
	if err == nil && len(status.Applications) > 0 {
		err = fmt.Errorf("model %s has the application %s: the scenarios need a new, empty one", name, status.Applications[0].Name)
	}
	return m, err
}

// deploy makes the core bundle the shared cluster.
func (m *ownModel) deploy(c *cluster) {
	// A cloud takes a while to make machines.
	const provisionLimit = 30 * time.Minute
	if m.used {
		c.t.Skip("an earlier scenario has failed, and the model is left as it was then")
	}
	m.used = true
	c.deploy("kubernetes-core")
	c.juju("expose", "kubernetes-master")
	c.waitFor("all active", provisionLimit, active(master, worker0, "etcd/0"))
	c.must(disk.Write(m.kubeconfig(), []byte(c.run(master, "get-kubeconfig")["kubeconfig"]), disk.Private))
	suite.deployed = "core"
}

func (m *ownModel) kubeconfig() string { return filepath.Join(m.build, "acceptance.kubeconfig") }

// Command leaves it to env to find the program, on a PATH that ends with what make has built.
func (m *ownModel) Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	path := strings.Join([]string{os.Getenv("PATH"), filepath.Join(m.build, "tools", "bin"), m.build}, ":")
	return exec.CommandContext(ctx, "env", append([]string{"PATH=" + path, "JUJU_MODEL=" + m.name, "KUBECONFIG=" + m.kubeconfig(), name}, args...)...)
}

func (m *ownModel) Shell(ctx context.Context, machine lab.ID, command string) (*exec.Cmd, error) {
	// Encoded, so that the first shell passes it on as it is. juju exec mixes the two outputs, so errors show only on failure.
	const wrapper = `{ said=$(sudo --set-home bash --login -c 'eval "$(echo %s | base64 -d)"' 2>&1 >&3); } 3>&1 || { echo "$said" >&2; exit 1; }`
	script := fmt.Sprintf(wrapper, base64.StdEncoding.EncodeToString([]byte(command)))
	return m.Command(ctx, "juju", "exec", "--machine", machine.String(), "--", script), nil
}

func (m *ownModel) Connect(ctx context.Context) (*model.Client, error) {
	return model.Connect(ctx, model.Options{Model: m.name})
}

func (m *ownModel) RESTConfig(context.Context) (*rest.Config, error) {
	return clientcmd.BuildConfigFromFlags("", m.kubeconfig())
}
