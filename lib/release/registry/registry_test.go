package registry_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
	"leadline/lib/base/pki"
	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
	"leadline/lib/release/registry"
)

func TestBadOptionsAreNamed(t *testing.T) {
	for _, test := range []struct{ registries, images, want string }{
		{"docker.io:\n  mirror: [m.example]", "", `option registries: unknown field "docker.io.mirror"`},
		{"docker.io:\n  mirrors: m.example", "", "must be a list"},
		{"../../etc: {http: true}", "", "not a registry's address"},
		{`a.example: {mirrors: ['m.example/"x']}`, "", "not a registry's address"},
		{"a.example: {mirrors: ['me:hunter2@m.example']}", "", "belong in a secret"},
		{"a.example: {secret: hunter2}", "", "juju add-secret"},
		{"docker.io: {}\nhttps://index.docker.io/: {}", "", "twice"},
		{"", "ftp://m.example", "option image-registry"},
	} {
		_, err := registry.Parse(test.registries, test.images)
		if err == nil || !strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q, %q: got %v, want %q", test.registries, test.images, err, test.want)
		}
	}
}

type node struct {
	*jujutest.Model
	t     *testing.T
	app   *jujutest.Application
	unit  *jujutest.Unit
	paths layout.Paths
}

func newNode(t *testing.T) node {
	m := jujutest.NewModel(t)
	app := m.Deploy("kubernetes-worker", jujutest.ParseCharm(t, "name: worker", "", ""), nil)
	return node{m, t, app, app.AddUnit(), layout.Paths{Root: t.TempDir(), Role: layout.Worker}}
}

func (n node) install(registries, images string) error {
	n.t.Helper()
	set, err := registry.Parse(registries, images)
	if err != nil {
		n.t.Fatal(err)
	}
	return n.unit.Exec(func(ctx context.Context, h *juju.Hook) error { return set.Install(ctx, h, n.paths) }).Err
}

func (n node) file(host string) string { return n.paths.Host(registry.Folder, host, "hosts.toml") }

func (n node) wantFile(host, want string) {
	n.t.Helper()
	text, _ := os.ReadFile(n.file(host))
	if _, got, _ := strings.Cut(strings.ReplaceAll(string(text), n.paths.Root, ""), "\n"); got != want {
		n.t.Errorf("%s has:\n%s\nwant:\n%s", host, got, want)
	}
}

func login(host, auth string) string {
	return fmt.Sprintf("version = 3\n\n[plugins.'io.containerd.cri.v1.images'.registry.configs.%q.auth]\nauth = %q\n", host, auth)
}

func (n node) wantLogins(want ...string) {
	n.t.Helper()
	files := registry.AuthFiles(n.paths)
	if len(files) != len(want) {
		n.t.Fatalf("the logins are %q, want %q", files, want)
	}
	for i, file := range files {
		if !disk.Holds(file, []byte(want[i]), disk.Private) {
			n.t.Errorf("%s is not private, or does not hold:\n%s", file, want[i])
		}
	}
}

func TestFilesForContainerd(t *testing.T) {
	n := newNode(t)
	ca, err := pki.NewAuthority("registry", time.Now())
	if err != nil {
		t.Fatal(err)
	}
	secret := n.AddSecret(map[string]string{"username": "me", "password": "a\"b\r\n", "ca-cert": strings.ReplaceAll(string(ca.Cert), "\n", "\r\n")}, n.app)
	option := fmt.Sprintf("Private.Example:5000:\r\n  secret: %s\r\ndocker.io:\r\n  mirrors: [private.example:5000/hub, cache.example, cache.example/v2/]\r\nhttp://cache.example:\r\n", secret.ID)
	if err := n.install(option, "rocks.example/cdk"); err != nil {
		t.Fatal(err)
	}
	const trust = `ca = "/etc/leadline/worker/registries/private.example:5000.crt"
`
	const mirror = "\n[host.%q]\ncapabilities = [\"pull\", \"resolve\"]\noverride_path = true\n"
	n.wantFile("private.example:5000", "server = \"https://private.example:5000\"\n"+trust)
	n.wantFile("cache.example", "server = \"http://cache.example\"\n")
	n.wantFile("docker.io", "server = \"https://registry-1.docker.io\"\n"+
		fmt.Sprintf(mirror, "https://private.example:5000/v2/hub")+trust+fmt.Sprintf(mirror, "http://cache.example/v2"))
	n.wantFile("registry.k8s.io", "server = \"https://registry.k8s.io\"\n"+fmt.Sprintf(mirror, "https://rocks.example/v2/cdk"))
	n.wantLogins(login("private.example:5000", "bWU6YSJi"))

	secret.Update(map[string]string{"username": "me"})
	if err := n.install(option, ""); err == nil || !strings.Contains(err.Error(), "go together") {
		t.Errorf("half a login gives %v", err)
	}
	n.wantFile("private.example:5000", "server = \"https://private.example:5000\"\n"+trust)
	n.wantLogins(login("private.example:5000", "bWU6YSJi"))
	if disk.Exists(n.paths.Host(registry.Folder, "registry.k8s.io")) {
		t.Error("a registry that left the options keeps its folder")
	}
}

func TestDockerHubAsAMirror(t *testing.T) {
	n := newNode(t)
	secret := n.AddSecret(map[string]string{"username": "me", "password": "x"}, n.app)
	for _, mirrors := range []string{"docker.io/me", "registry-1.docker.io/me", "docker.io/me index.docker.io/me"} {
		if err := n.install(fmt.Sprintf("docker.io: {secret: '%s'}", secret.ID), mirrors); err != nil {
			t.Fatal(err)
		}
		n.wantFile("registry.k8s.io", `server = "https://registry.k8s.io"

[host."https://registry-1.docker.io/v2/me"]
capabilities = ["pull", "resolve"]
override_path = true
`)
		n.wantLogins(login("registry-1.docker.io", "bWU6eA=="))
	}
}

func TestALoginGoesWithItsEntryOrItsSecret(t *testing.T) {
	n := newNode(t)
	secret := n.AddSecret(map[string]string{"username": "me", "password": "x"}, n.app)
	one, other := login("a.example", "bWU6eA=="), login("a.example:5000", "bWU6eA==")
	for _, step := range []struct {
		option string
		want   []string
	}{
		{"a.example: {secret: ID}\na.example:5000: {secret: ID}", []string{one, other}},
		{"a.example: {}\na.example:5000: {secret: ID}", []string{other}},
		{"a.example: {secret: ID}", []string{one}},
		{"", nil},
	} {
		if err := n.install(strings.ReplaceAll(step.option, "ID", fmt.Sprintf("%q", secret.ID)), ""); err != nil {
			t.Fatal(err)
		}
		n.wantLogins(step.want...)
	}
}

func TestTheFirstReleasesHeaderGoes(t *testing.T) {
	n := newNode(t)
	const released = `# Written by Leadline from the masters' option registries.
server = "https://a.example"
header = { authorization = "Basic bWU6eA==" }
`
	if err := disk.Write(n.file("a.example"), []byte(released), disk.Private); err != nil {
		t.Fatal(err)
	}
	secret := n.AddSecret(map[string]string{"username": "me", "password": "x"}, n.app)
	if err := n.install(fmt.Sprintf("a.example: {secret: '%s'}", secret.ID), ""); err != nil {
		t.Fatal(err)
	}
	n.wantFile("a.example", "server = \"https://a.example\"\n")
	n.wantLogins(login("a.example", "bWU6eA=="))
}

func TestSecretThatIsNotGranted(t *testing.T) {
	n := newNode(t)
	secret := n.AddSecret(map[string]string{"username": "me", "password": "x"})
	err := n.install(fmt.Sprintf("a.example: {secret: '%s'}\nb.example: {http: true}", secret.ID), "")
	if want := fmt.Sprintf("juju grant-secret %s kubernetes-worker", secret.ID); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
	n.wantFile("b.example", "server = \"http://b.example\"\n")
}

func TestOtherPeoplesFilesStay(t *testing.T) {
	n := newNode(t)
	for _, host := range []string{"a.example", "b.example_5000_"} {
		if err := disk.Write(n.file(host), []byte("# mine\nserver = 'x'"), disk.Public); err != nil {
			t.Fatal(err)
		}
	}
	for _, option := range []string{"a.example: {http: true}", "b.example:5000: {http: true}"} {
		if err := n.install(option, ""); err == nil || !strings.Contains(err.Error(), "move it away") {
			t.Errorf("%s gives %v", option, err)
		}
	}
	if err := registry.Remove(n.paths); err != nil {
		t.Fatal(err)
	}
	n.wantFile("a.example", "server = 'x'")
}

func FuzzParse(f *testing.F) {
	f.Add("docker.io: {mirrors: [m.example/a]}", "rocks.example/cdk")
	f.Fuzz(func(t *testing.T, registries, images string) {
		set, _ := registry.Parse(registries, images)
		for host, entry := range set {
			if strings.ContainsAny(fmt.Sprint(host, entry.Mirrors), "\"\\\n") || strings.Contains(host, "/") || host == ".." {
				t.Errorf("%q and %v are not safe in a file", host, entry)
			}
		}
	})
}
