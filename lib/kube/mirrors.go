package kube

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"

	"leadline/lib/base/loop"
)

// Scope is a part of the objects of one kind. An empty Namespace stands for all.
type Scope struct{ Namespace, Labels, Fields string }

// Mirrors follows the Scopes that are of interest just now, each with a watch of its own. It is for one goroutine.
type Mirrors[T, L runtime.Object] struct {
	In func(namespace string) Collection[L]
	// Trim and Changed are those of a Selection. A Scope that has become whole is a change too.
	Trim    func(T) T
	Changed chan<- struct{}

	running map[Scope]stoppable[T]
}

type stoppable[T runtime.Object] struct {
	Mirror[T]
	stop context.CancelFunc
}

// Keep follows these scopes until ctx ends, lets go of all others, and does not wait.
// It returns the objects of each scope, one after another, and whether every scope has been listed.
func (m *Mirrors[T, L]) Keep(ctx context.Context, scopes ...Scope) (objects []T, whole bool) {
	if m.running == nil {
		m.running = map[Scope]stoppable[T]{}
	}
	for scope, mirror := range m.running {
		if !slices.Contains(scopes, scope) {
			mirror.stop()
			delete(m.running, scope)
		}
	}
	whole = true
	for _, scope := range scopes {
		if _, runs := m.running[scope]; !runs {
			m.running[scope] = m.start(ctx, scope)
		}
		select {
		case <-m.running[scope].whole:
			objects = append(objects, m.running[scope].All()...)
		default:
			whole = false
		}
	}
	return objects, whole
}

func (m *Mirrors[T, L]) start(ctx context.Context, scope Scope) stoppable[T] {
	ctx, stop := context.WithCancel(ctx)
	mirror := startMirror(ctx, m.In(scope.Namespace), Selection[T]{Labels: scope.Labels, Fields: scope.Fields, Trim: m.Trim, Changed: m.Changed})
	go func() {
		select {
		case <-mirror.whole:
			loop.Nudge(m.Changed)
		case <-ctx.Done():
		}
	}()
	return stoppable[T]{mirror, stop}
}
