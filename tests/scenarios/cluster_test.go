//go:build scenario

package scenarios

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"leadline/cmd/juju-leadline/model"
	"leadline/tests/lab"
)

const commandLimit = 5 * time.Minute

// cluster is one scenario's hold on the lab. Its methods fail the scenario,
// except those named try..., which return the error.
type cluster struct {
	t   testing.TB
	lab *lab.Lab
	// client is nil until it is needed, and again after it has failed.
	client   *model.Client
	reported bool
	// hooksMayDie is set once a hook may have been cut short, as by a power cut.
	hooksMayDie bool
	// controllerOff is set while there is no status to watch.
	controllerOff bool
	// patience, if set, is how long the oracle gives a new pod.
	patience time.Duration
}

// attach gives a scenario, or a subtest of one, the lab as it is.
func attach(t testing.TB) *cluster {
	c := &cluster{t: t, lab: suite.lab}
	c.cleanup(func(context.Context) error {
		c.disconnect()
		return nil
	})
	return c
}

func (c *cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// capture returns cmd's stdout, trimmed. An error holds all that it printed.
func capture(cmd *exec.Cmd, name string) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", name, err, &stdout, &stderr)
	}
	return strings.TrimSpace(stdout.String()), err
}

// tryExec is build/lab exec, in the checkout, with the given standard input.
// Like the other commands it is not bound to the scenario's context, so that a cleanup can use it.
func (c *cluster) tryExec(stdin, name string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), commandLimit)
	defer cancel()
	cmd := suite.site.Command(ctx, name, args...)
	cmd.Dir, cmd.Stdin = suite.checkout, strings.NewReader(stdin)
	return capture(cmd, name+" "+strings.Join(args, " "))
}

func (c *cluster) exec(name string, args ...string) string {
	c.t.Helper()
	out, err := c.tryExec("", name, args...)
	c.must(err)
	return out
}

func (c *cluster) juju(args ...string) string {
	c.t.Helper()
	c.t.Log("juju", strings.Join(args, " "))
	return c.exec("juju", args...)
}

// deploy puts bundles/NAME.yaml on the lab's machines, and does not wait.
func (c *cluster) deploy(bundle string, args ...string) {
	c.t.Helper()
	c.juju(append([]string{"deploy", "./bundles/" + bundle + ".yaml", "--map-machines=existing"}, args...)...)
}

func (c *cluster) tryKubectl(args ...string) (string, error) {
	return c.tryExec("", "kubectl", args...)
}

func (c *cluster) kubectl(args ...string) string {
	c.t.Helper()
	return c.exec("kubectl", args...)
}

// tryOn runs a shell command as root on a machine.
func (c *cluster) tryOn(machine lab.ID, command string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), commandLimit)
	defer cancel()
	cmd, err := suite.site.Shell(ctx, machine, command)
	if err != nil {
		return "", err
	}
	return capture(cmd, fmt.Sprintf("on machine %s: %s", machine, command))
}

func (c *cluster) on(machine lab.ID, command string) string {
	c.t.Helper()
	out, err := c.tryOn(machine, command)
	c.must(err)
	return out
}

// copyTo puts a file of the host on one of the lab's machines.
func (c *cluster) copyTo(machine lab.ID, from, to string) {
	c.t.Helper()
	file, err := os.Open(from)
	c.must(err)
	defer file.Close()
	cmd, err := c.lab.Shell(c.t.Context(), machine, "cat >"+to)
	c.must(err)
	cmd.Stdin = file
	_, err = capture(cmd, "copying "+from)
	c.must(err)
}

// tryRun runs an action. Parameters are written as for juju run: key=value, the value in YAML.
func (c *cluster) tryRun(unit, action string, params ...string) (model.Result, error) {
	values := model.Params{}
	for _, param := range params {
		key, text, _ := strings.Cut(param, "=")
		var value any
		if err := yaml.Unmarshal([]byte(text), &value); err != nil {
			return model.Result{}, fmt.Errorf("cannot read parameter %s: %w", key, err)
		}
		values[key] = value
	}
	ctx, cancel := context.WithTimeout(context.Background(), commandLimit)
	defer cancel()
	client, err := c.connect(ctx)
	if err != nil {
		return model.Result{}, err
	}
	return client.RunAction(ctx, unit, action, values)
}

// run returns the results of an action that must complete.
func (c *cluster) run(unit, action string, params ...string) map[string]string {
	c.t.Helper()
	began := time.Now()
	result, err := c.tryRun(unit, action, params...)
	if err != nil {
		c.t.Fatalf("%v\n%s", err, result)
	}
	c.logTook(began, action+" on "+unit)
	return result.Values
}

// runFails returns the message of an action that must run and fail.
func (c *cluster) runFails(unit, action string, params ...string) string {
	c.t.Helper()
	_, err := c.tryRun(unit, action, params...)
	failure, ok := errors.AsType[*model.Failure](err)
	if !ok {
		c.must(err)
		c.t.Fatalf("%s completed on %s, want it to fail", action, unit)
	}
	return failure.Message
}

// updateStatus runs the hook now, which Juju does every five minutes.
func (c *cluster) updateStatus(unit string) {
	c.t.Helper()
	c.juju("exec", "--unit", unit, "--", "JUJU_DISPATCH_PATH=hooks/update-status", "./dispatch")
}

// fault causes a fault, as build/lab fault does, until heal or the end of the scenario.
func (c *cluster) fault(name string, machines ...lab.ID) {
	c.t.Helper()
	c.faultAt(name, lab.Target{Machines: machines})
}

func (c *cluster) faultAt(name string, target lab.Target) {
	c.t.Helper()
	c.t.Log("fault", name, target.Machines, target.Program)
	c.hooksMayDie = c.hooksMayDie || name == "dead-peer"
	c.cleanup(c.lab.Heal)
	c.must(c.lab.Cause(c.t.Context(), name, target))
}

// heal undoes the faults with these names, or all.
func (c *cluster) heal(names ...string) {
	c.t.Helper()
	c.t.Log("heal", names)
	c.must(c.lab.HealOnly(c.t.Context(), names...))
}

// filter replaces the switch's filter until the end of the scenario.
func (c *cluster) filter(rules ...lab.Rule) {
	c.t.Helper()
	c.cleanup(func(ctx context.Context) error { return c.lab.SetFilter(ctx, nil) })
	c.must(c.lab.SetFilter(c.t.Context(), rules))
}

func (c *cluster) addMachine() lab.ID {
	c.t.Helper()
	return c.addMachineOf(lab.Privileged)
}

func (c *cluster) addMachineOf(kind lab.Kind) lab.ID {
	c.t.Helper()
	id, err := c.lab.AddMachine(c.t.Context(), kind)
	c.must(err)
	return id
}

func (c *cluster) powerOff(machine lab.ID) {
	c.t.Helper()
	c.t.Log("poweroff", machine)
	c.hooksMayDie = true
	c.controllerOff = c.controllerOff || machine == lab.Controller
	c.must(c.lab.PowerOff(c.t.Context(), machine))
}

func (c *cluster) powerOn(machine lab.ID) {
	c.t.Helper()
	c.powerOnAt(machine, c.address(machine))
}

func (c *cluster) powerOnAt(machine lab.ID, address string) {
	c.t.Helper()
	c.t.Log("poweron", machine, address)
	c.controllerOff = c.controllerOff && machine != lab.Controller
	c.must(c.lab.PowerOn(c.t.Context(), machine, netip.MustParseAddr(address)))
}

func (c *cluster) address(machine lab.ID) string {
	c.t.Helper()
	address, err := c.lab.Address(machine)
	c.must(err)
	return address.String()
}

// restConfig is the administrator's access to Kubernetes, dialled from the switch.
func (c *cluster) restConfig() *rest.Config {
	c.t.Helper()
	config, err := suite.site.RESTConfig(c.t.Context())
	c.must(err)
	config.Timeout = 30 * time.Second
	return config
}

func (c *cluster) clientset() kubernetes.Interface {
	c.t.Helper()
	clientset, err := kubernetes.NewForConfig(c.restConfig())
	c.must(err)
	return clientset
}
