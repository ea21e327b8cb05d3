package enrol

import (
	"fmt"
	"slices"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"

	"leadline/lib/interfaces/control"
	"leadline/lib/juju"
)

func TestNoNodeListsAllPods(t *testing.T) {
	for _, object := range append(PolicyReaders(true), PodReaders(nil)...) {
		if role, ok := object.(*rbacv1.ClusterRole); ok && slices.ContainsFunc(role.Rules, func(r rbacv1.PolicyRule) bool { return slices.Contains(r.Resources, "pods") }) {
			t.Errorf("%s allows %v", role.Name, role.Rules)
		}
	}
}

func TestUnrefreshed(t *testing.T) {
	unit := func(name juju.UnitName, node string, refreshed bool) Applicant {
		return Applicant{Unit: name, Registration: control.Registration{Node: node, ReadsDirectory: refreshed}}
	}
	var known []string
	for _, step := range []struct {
		applicants []Applicant
		want       string
	}{
		{[]Applicant{unit("worker/0", "a", false), unit("worker/1", "b", true), unit("gpu/0", "c", false)}, "[a c] []"},
		{[]Applicant{unit("worker/0", "a", true), unit("worker/1", "b", true), unit("gpu/0", "c", false)}, "[c] [worker]"},
		// A refreshed node cannot have the right back for the asking.
		{[]Applicant{unit("worker/0", "a", false), unit("gpu/0", "c", true)}, "[] [gpu worker]"},
	} {
		var nodes []string
		if nodes, known = Unrefreshed(step.applicants, known); fmt.Sprint(nodes, known) != step.want {
			t.Errorf("got %v %v, want %s", nodes, known, step.want)
		}
	}
}
