package tree

import (
	"go/ast"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func cloudSDKs() []string {
	return []string{
		"github.com/aws", "google.golang.org/api", "cloud.google.com", "github.com/gophercloud", "github.com/OpenNebula", "github.com/Azure",
	}
}

// linked returns every package in a program, this module's as their folders.
func linked(t *testing.T, program string) []string {
	t.Helper()
	// Of the standard library, only what this module imports is listed: kube-router brings testing with it.
	const format = `{{if not .Standard}}{{.ImportPath}}{{if .Module.Main}} {{join .Imports " "}}{{end}}{{end}}`
	list := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", format, "./"+program)
	list.Dir, list.Stderr = root, t.Output()
	out, err := list.Output()
	if err != nil {
		t.Fatalf("cannot list the packages of %s: %v", program, err)
	}
	packages := strings.Fields(string(out))
	for i, pkg := range packages {
		packages[i] = strings.TrimPrefix(pkg, module)
	}
	return packages
}

func TestImportsPointOneWay(t *testing.T) {
	forbidden := map[string][]string{
		"lib":     {"hooks", "charms", "actions", "cmd", "tests"},
		"actions": {"hooks", "charms", "cmd", "tests"},
		"charms":  {"hooks", "cmd", "tests"},
		"hooks":   {"cmd", "tests"},
	}
	for _, s := range sources(t) {
		top, _, _ := strings.Cut(s.path, "/")
		for _, imported := range s.imports() {
			if within(imported, forbidden[top]...) {
				t.Errorf("%s imports %s: nothing in %s/ may", s.path, imported, top)
			}
		}
	}
}

func TestARoomImportsOnlyThoseBeforeIt(t *testing.T) {
	rooms := []string{"base", "juju", "machine", "release", "agent", "interfaces", "charm", "etcd", "kube", "node", "controlplane", "addons", "cloud"}
	roomOf := func(pkg string) int {
		return slices.IndexFunc(rooms, func(room string) bool { return within(pkg, "lib/"+room) })
	}
	for _, s := range sources(t) {
		if !within(s.folder(), "lib") {
			continue
		}
		if roomOf(s.folder()) < 0 {
			t.Errorf("%s is in no room", s.path)
		}
		for _, imported := range s.imports() {
			if roomOf(imported) > roomOf(s.folder()) {
				t.Errorf("%s imports %s, which is in a later room", s.path, imported)
			}
		}
	}
}

func TestTheLowerPartsKnowOnlyJujuAndLinux(t *testing.T) {
	lower := []string{"lib/base", "lib/juju", "lib/machine", "lib/release", "lib/agent", "lib/interfaces", "lib/charm"}
	upper := append(cloudSDKs(), "k8s.io", "go.etcd.io", "github.com/flannel-io")
	imports := map[string][]string{}
	for _, s := range sources(t) {
		imports[s.folder()] = append(imports[s.folder()], s.imports()...)
	}
	seen := map[string]bool{}
	var follow func(pkg, way string)
	follow = func(pkg, way string) {
		if seen[pkg] {
			return
		}
		seen[pkg] = true
		// apimachinery checks the syntax of names, labels and versions, and talks to nothing.
		if within(pkg, upper...) && !within(pkg, "k8s.io/apimachinery") {
			t.Errorf("a part that should know only Juju or Linux does not: %s", way)
		}
		for _, next := range imports[pkg] {
			follow(next, way+" imports "+next)
		}
	}
	for pkg := range imports {
		if within(pkg, lower...) {
			follow(pkg, pkg)
		}
	}
}

func TestOnlyOnePackageRunsHookCommands(t *testing.T) {
	hookCommand := regexp.MustCompile(`^(?:(?:action|config|credential|leader|network|relation|resource|secret|state|status|storage)-` +
		`(?:add|fail|get|grant|ids|info-get|list|log|remove|revoke|set)|` +
		`application-version-set|goal-state|is-leader|juju-log|juju-reboot|(?:open|close)-port|opened-ports|unit-get)$`)
	seen := false
	for _, s := range sources(t) {
		for _, literal := range nodes[*ast.BasicLit](s) {
			switch text, _ := stringOf(literal); {
			case !hookCommand.MatchString(text):
			case within(s.folder(), "lib/juju"):
				seen = true
			default:
				t.Errorf("%s names the hook command %s: go through lib/juju", s.path, text)
			}
		}
	}
	if !seen {
		t.Error("found no hook command in lib/juju, so this test is blind")
	}
}

func TestWhatEachProgramLinks(t *testing.T) {
	var programs []string
	for _, s := range sources(t) {
		if s.Name.Name == "main" {
			programs = append(programs, s.folder())
		}
	}
	slices.Sort(programs)
	for _, program := range slices.Compact(programs) {
		var banned []string
		if !within(program, "cmd/juju-leadline", "cmd/lab", "cmd/pack") {
			banned = append(banned, "github.com/juju/juju", "lib/juju/jujutest", "lib/charm/unit/unittest", "testing")
		}
		if within(program, "hooks") && program != "hooks/cloud-integrator" {
			banned = append(banned, cloudSDKs()...)
		}
		if within(program, "hooks/etcd", "cmd/dispatch") {
			banned = append(banned, "k8s.io/client-go")
		}
		packages := linked(t, program)
		if at := slices.IndexFunc(packages, func(pkg string) bool { return within(pkg, banned...) }); at >= 0 {
			t.Errorf("%s links %s", program, packages[at])
		}
	}
}
