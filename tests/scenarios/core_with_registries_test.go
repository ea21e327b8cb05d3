//go:build scenario

package scenarios

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"leadline/tests/lab"
)

// The cluster has the operator's login for the two registries, and for the strangers only their CA.
const registriesOption = `registries=
` + tokenRegistry + `: {secret: %[1]q}
` + basicRegistry + `: {secret: %[1]q, mirrors: [` + strangeMirror + `]}
` + strangeOrigin + `: {secret: %[2]q, mirrors: [` + tokenRegistry + `/mirror]}
` + strangeMirror + `: {secret: %[2]q}`

func TestCoreLogsInToRegistries(t *testing.T) {
	c := labCore(t)
	r := c.startRegistry()
	front := r.startNginx()
	r.push("web:token", "web:basic", "mirror/web:1", "team/web:1", "team/web:2")
	c.servePod("bystander", "machine-1")
	pods := c.podProcesses(1)

	c.afterContainerdRestarts(r.configure)
	c.wantPodFrom("token", tokenRegistry+"/web:token")
	c.wantPodFrom("basic", basicRegistry+"/web:basic")
	c.wantPodFrom("mirrored", strangeOrigin+"/web:1")
	c.wantNoPodFrom("absent", strangeOrigin+"/absent:1", "not found")
	c.wantNoPodFrom("moved", tokenRegistry+"/moved/web:1", "failed to authorize")
	front.wantNoLoginAt(strangeMirror, strangeOrigin, strangeTarget, tokenBlobs, basicBlobs)

	r.catalogAt(tokenRegistry, "publish", "build/payloads/etcd.tar.zst")
	c.wantIn(r.catalogAt(tokenRegistry, "list"), "etcd")
	front.wantNoLoginAt(tokenBlobs)

	c.wantNoPodFrom("outsider", tokenRegistry+"/team/web:1", "insufficient_scope")
	c.kubectl("create", "secret", "docker-registry", "team", "--docker-server="+tokenRegistry, "--docker-username="+teamUser, "--docker-password="+teamPassword)
	c.wantPodFrom("member", tokenRegistry+"/team/web:1", `--overrides={"spec":{"imagePullSecrets":[{"name":"team"}]}}`)
	c.kubectl("delete", "secret", "team")
	c.wantLoginKept()

	c.afterContainerdRestarts(func() {
		c.juju("update-secret", r.secret, "username="+teamUser, "password#file="+c.tempFile("password", teamPassword), "ca-cert#file="+r.caFile)
	})
	c.wantPodFrom("renewed", tokenRegistry+"/team/web:2")

	c.afterContainerdRestarts(func() { c.juju("config", "kubernetes-master", "--reset", "registries") })
	if left := c.on(1, "find /etc/leadline/worker/registries /etc/containerd/certs.d -name '*.toml'"); left != "" {
		t.Errorf("with no registry, a node keeps %s", left)
	}
	c.wantIn(c.podProcesses(1), strings.Fields(pods)...)
}

// TestLongRefreshMendsRegistryLogins begins with the header that the first release wrote.
func TestLongRefreshMendsRegistryLogins(t *testing.T) {
	c := firstReleaseCore(t)
	r := c.startRegistry()
	front := r.startNginx()
	r.push("web:token", "web:basic")
	r.configure()
	const headers = "grep -rli authorization /etc/containerd/certs.d"
	c.waitOn(0, headers+" | grep "+basicRegistry)
	c.waitOn(1, headers+" | grep "+basicRegistry)
	c.wantNoPodFrom("refused", tokenRegistry+"/web:token", "400 Bad Request")

	c.refresh("worker")
	c.wantPodFrom("token", tokenRegistry+"/web:token")
	c.wantPodFrom("basic", basicRegistry+"/web:basic")
	front.wantNoLoginAt(strangeMirror, tokenBlobs, basicBlobs)
	c.refresh("master")
	c.waitOn(0, "! "+headers)
	c.waitOn(1, "! "+headers)
}

func (r *privateRegistry) configure() {
	trust := r.addSecret("trust")
	r.c.juju("grant-secret", r.secret, "kubernetes-master,kubernetes-worker")
	r.c.juju("grant-secret", trust, "kubernetes-master,kubernetes-worker")
	r.c.configure("kubernetes-master", fmt.Sprintf(registriesOption, r.secret, trust))
}

// afterContainerdRestarts makes a change, and waits until both nodes of the core bundle have taken it up.
func (c *cluster) afterContainerdRestarts(change func()) {
	c.t.Helper()
	old := []string{c.pids(0, "containerd"), c.pids(1, "containerd")}
	change()
	for machine := range lab.ID(2) {
		c.waitReplaced(machine, "containerd", old[machine])
	}
	c.waitActive()
}

// wantNoPodFrom waits for the error of a pull.
func (c *cluster) wantNoPodFrom(name, image, why string) {
	c.t.Helper()
	c.runPodFrom(name, image)
	c.eventually("no image for "+name, unhurried, func() error {
		said, err := c.tryKubectl("get", "events", "--field-selector=involvedObject.name="+name+",reason=Failed", "--output=jsonpath={.items[*].message}")
		return contains(said, err, why)
	})
	c.kubectl("delete", "pod", name, "--now")
}

// wantLoginKept looks for the operator's login in what others can read, and in what operators pass around.
func (c *cluster) wantLoginKept() {
	c.t.Helper()
	encoded := base64.StdEncoding.EncodeToString([]byte(registryUser + ":" + registryPassword))
	search := func(where, text string) {
		if text == "" || strings.Contains(text, registryPassword) || strings.Contains(text, encoded) {
			c.t.Errorf("want text without the login from %s, got %d bytes", where, len(text))
		}
	}
	search("the Events", c.kubectl("get", "events", "--output=yaml"))
	for machine := range lab.ID(2) {
		c.on(machine, "grep -rF "+encoded+" /etc/leadline")
		for _, command := range []string{
			"runuser -u nobody -- grep -rs '' /etc/leadline /etc/containerd || true", // It cannot open them all.
			"journalctl --no-pager", "cat /var/log/juju/*.log", "crictl info", "pebble plan",
		} {
			search(command, c.on(machine, command))
		}
	}
}
