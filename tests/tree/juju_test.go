package tree

import (
	"go/ast"
	"regexp"
	"slices"
	"testing"
)

// TestCommandsSuitJuju4AndTheSnap covers the manual, the charms' descriptions, and what the programs print.
func TestCommandsSuitJuju4AndTheSnap(t *testing.T) {
	const rest, file = "[^`|\n]*", `(juju (deploy|scp) |--(path|overlay)[ =]|(--resource|attach-resource \S+) [\w-]+=|#file=|=@)`
	flaws := map[string]*regexp.Regexp{
		"Juju 4 has no such command":   regexp.MustCompile(`juju (wait-for|export-bundle|enable-ha|upgrade-machine|set-application-base|payloads)\b`),
		"Juju 4 has no such flag":      regexp.MustCompile(`juju [a-z]` + rest + ` --(watch|series|force-series)\b`),
		"the snap finds no plugin":     regexp.MustCompile(`juju leadline [a-z]+`),
		"the snap cannot see the file": regexp.MustCompile(file + `(/|(~/|\./)?\.\w)\S*`),
	}
	texts := map[string][]string{}
	for _, name := range slices.Concat(files(t, ".md"), files(t, "/actions.yaml"), files(t, "/config.yaml")) {
		texts[name] = []string{read(t, name)}
	}
	for _, s := range sources(t) {
		for _, literal := range nodes[*ast.BasicLit](s) {
			if text, ok := stringOf(literal); ok && !within(s.folder(), "tests") {
				texts[s.path] = append(texts[s.path], text)
			}
		}
	}
	for name, parts := range texts {
		for _, text := range parts {
			for why, flaw := range flaws {
				for _, command := range flaw.FindAllString(text, -1) {
					t.Errorf("%s: %s: %s", name, command, why)
				}
			}
		}
	}
}

func TestCharmsAssumeTheJujuThatTheManualNames(t *testing.T) {
	oldest := regexp.MustCompile(`The oldest Juju that works is ([\d.]+),`).FindStringSubmatch(read(t, "docs/juju.md"))
	if oldest == nil {
		t.Fatal("docs/juju.md names no oldest Juju")
	}
	for _, name := range files(t, "/metadata.yaml") {
		if assumes := decode[struct{ Assumes []string }](t, name).Assumes; !slices.Contains(assumes, "juju >= "+oldest[1]) {
			t.Errorf("%s assumes %q, and the manual says %s", name, assumes, oldest[1])
		}
	}
}
