//go:build scenario

package scenarios

import (
	"encoding/json"
	"errors"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"leadline/cmd/juju-leadline/findings"
	"leadline/cmd/juju-leadline/model"
)

// plugin runs juju-leadline, which must exit with this code and print all these parts. It returns standard output.
func (c *cluster) plugin(line string, code int, parts ...string) string {
	c.t.Helper()
	began := time.Now()
	out, err := c.tryExec("", "juju-leadline", strings.Fields(line)...)
	got, printed := 0, out
	if exit, failed := errors.AsType[*exec.ExitError](err); failed {
		got, printed = exit.ExitCode(), err.Error()
	} else {
		c.must(err)
	}
	c.logTook(began, "juju-leadline "+line+"\n"+printed)
	if got != code || strings.Contains(printed, "\x1b") {
		c.t.Fatalf("exit code %d, want %d and no colour", got, code)
	}
	for _, part := range parts {
		if !strings.Contains(printed, part) {
			c.t.Errorf("it did not print %q", part)
		}
	}
	return out
}

func TestCorePlugin(t *testing.T) {
	c := labCore(t)
	c.plugin("wait", 0, "3 of 3 units active")
	c.plugin("matrix", 0, "2379/tcp", "4789/udp", "6443/tcp", "10250/tcp")
	c.plugin("collect -m controller", 1, "controller has none of Leadline's charms", "(etcd, kubernetes-master, kubernetes-worker)")
	if out := c.juju("leadline", "why"); !strings.Contains(out, "3 of 3 units active") {
		t.Errorf("as a plugin of juju it printed:\n%s", out)
	}
	c.checkCollect()
	c.wantIn(c.run(master, "explain")["answer"], "Nothing is wrong")
	if message := c.unit(master).Message; strings.Contains(message, "metrics-server") {
		t.Errorf("a normal deployment ends on %q", message)
	}

	c.fault("overlay-port")
	c.waitStatus("kubernetes-worker/0", model.Blocked, 30*time.Second, "4789/udp")
	var why struct{ Findings []findings.Finding }
	c.must(json.Unmarshal([]byte(c.plugin("why --format json", 1)), &why))
	why.Findings = slices.DeleteFunc(why.Findings, func(f findings.Finding) bool { return f.Code == "end-of-life" })
	if len(why.Findings) != 1 || why.Findings[0].Code != "overlay-filtered" {
		t.Errorf("got %+v, want overlay-filtered alone", why.Findings)
	}
	printed := c.juju("run", worker0, "explain")
	if !strings.Contains(printed, "answer: |\n  Blocked until you act: 4789/udp") || strings.Contains(printed, `{"`) || strings.Count(printed, "\n") > 70 {
		t.Errorf("explain lacks the cause, or buries it:\n%s", printed)
	}
	c.plugin("matrix", 1, "4789/udp from kubernetes-worker/0 to kubernetes-master/0")
	c.plugin("wait --patience 2s", 1, "allow it between all nodes", "partners.reachable > cni.available", "kubernetes-worker/0 has been blocked")
	c.heal()
	c.plugin("wait", 0, "3 of 3 units active")
}

// checkCollect looks in an archive for what it must hold, and for the secrets that the machines really have.
func (c *cluster) checkCollect() {
	archive := filepath.Join(c.t.TempDir(), "collected.tar.gz")
	c.plugin("collect -o "+archive, 0, "Reading model", "Wrote")
	all := c.exec("tar", "--extract", "--to-stdout", "--file", archive)
	for _, part := range []string{"3 of 3 units active", "cni.available", "--etcd-servers", "unit-etcd-0", "[kubelet]", "[kube-apiserver]", "flannel.1", "KUBE-SERVICES"} {
		if !strings.Contains(all, part) {
			c.t.Errorf("the archive lacks %q", part)
		}
	}
	if _, gaps, found := strings.Cut(all, "Not in this archive"); found {
		c.t.Errorf("the archive has gaps%s", gaps)
	}

	const read = `find /etc/leadline -name '*.key' -exec cat {} +; grep -rhiE '(secret|token|probe-key)"?:' /etc/leadline /var/lib/leadline/*/plan.json |
		grep -oiE '(secret|token|probe-key)"?: *"?[^" ]+'`
	secrets := regexp.MustCompile(`[\w+/.-]{24,}`).FindAllString(c.on(0, read)+"\n"+c.on(1, read), -1)
	if len(secrets) < 20 {
		c.t.Errorf("found only %d pieces of secrets on the machines", len(secrets))
	}
	for i, secret := range append(secrets, "PRIVATE KEY") {
		if strings.Contains(all, secret) {
			c.t.Errorf("the archive holds secret piece %d of %d", i, len(secrets))
		}
	}
}
