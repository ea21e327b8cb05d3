package netpolicy

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"leadline/lib/kube"
)

// listing makes the directory's entries for one set of groups and namespaces.
type listing struct {
	groups map[string]group
	// within are the names of the groups that reach into each namespace.
	within map[string][]string
	// scopes hold all the groups' pods.
	scopes []kube.Scope
	// made spares each pass the pods that have not changed. It has nil for one that is not listed.
	made map[*corev1.Pod]*corev1.ConfigMap
}

func newListing(groups map[string]group, namespaces []*corev1.Namespace) *listing {
	l := &listing{groups: groups, within: map[string][]string{}}
	scopes := map[kube.Scope]bool{}
	for name, g := range groups {
		query := askable(g.pods)
		for _, namespace := range namespaces {
			if !g.in(namespace) {
				continue
			}
			scope := kube.Scope{Namespace: namespace.Name, Labels: query, Fields: followedPods()}
			if g.namespace == "" && g.namespaces.Empty() {
				scope.Namespace = ""
			}
			scopes[scope], l.within[namespace.Name] = true, append(l.within[namespace.Name], name)
		}
	}
	if l.scopes = slices.Collect(maps.Keys(scopes)); len(scopes) > mostScopes || scopes[allPods()] {
		l.scopes = []kube.Scope{allPods()}
	}
	return l
}

// askable returns a selector as the API takes it, or none if the API might refuse it: one user's policy must not stop the directory.
func askable(selector labels.Selector) string {
	const longest = 2000
	text := selector.String()
	if parsed, err := labels.Parse(text); err != nil || len(text) > longest || parsed.String() != text {
		return ""
	}
	return text
}

// entries returns, by name, those of the pods that have an address and are in a group.
func (l *listing) entries(pods []*corev1.Pod) (map[string]*corev1.ConfigMap, error) {
	entries, made := make(map[string]*corev1.ConfigMap, len(pods)), make(map[*corev1.Pod]*corev1.ConfigMap, len(pods))
	for _, pod := range pods {
		item, known := l.made[pod]
		if !known {
			groups := slices.DeleteFunc(slices.Clone(l.within[pod.Namespace]), func(name string) bool { return !l.groups[name].pods.Matches(labels.Set(pod.Labels)) })
			if e := entryOf(pod); e.IP != "" && len(groups) > 0 {
				var err error
				if item, err = e.configMap(groups); err != nil {
					return nil, err
				}
			}
		}
		if made[pod] = item; item != nil {
			entries[item.Name] = item
		}
	}
	l.made = made
	return entries, nil
}
