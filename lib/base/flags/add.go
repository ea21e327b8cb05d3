package flags

import "context"

// Go has no list of type parameters of any length, so there is one function for each number of values that a step takes.

// Do adds a flag whose step makes no value.
func Do(g *Graph, name string, step func(context.Context) error, more ...Dependency) Fact {
	return Add(g, name, func(ctx context.Context) (struct{}, error) { return struct{}{}, step(ctx) }, more...)
}

// Add1 is Add for a step that takes one value.
func Add1[A, T any](g *Graph, name string, step func(context.Context, A) (T, error), a Flag[A], more ...Dependency) Flag[T] {
	return Add(g, name, func(ctx context.Context) (T, error) { return step(ctx, a.value) }, append([]Dependency{a}, more...)...)
}

// Do1 is Do for a step that takes one value.
func Do1[A any](g *Graph, name string, step func(context.Context, A) error, a Flag[A], more ...Dependency) Fact {
	return Do(g, name, func(ctx context.Context) error { return step(ctx, a.value) }, append([]Dependency{a}, more...)...)
}

// Add2 is Add for a step that takes two values.
func Add2[A, B, T any](g *Graph, name string, step func(context.Context, A, B) (T, error), a Flag[A], b Flag[B], more ...Dependency) Flag[T] {
	return Add(g, name, func(ctx context.Context) (T, error) { return step(ctx, a.value, b.value) }, append([]Dependency{a, b}, more...)...)
}

// Do2 is Do for a step that takes two values.
func Do2[A, B any](g *Graph, name string, step func(context.Context, A, B) error, a Flag[A], b Flag[B], more ...Dependency) Fact {
	return Do(g, name, func(ctx context.Context) error { return step(ctx, a.value, b.value) }, append([]Dependency{a, b}, more...)...)
}

// Add3 is Add for a step that takes three values.
func Add3[A, B, C, T any](g *Graph, name string, step func(context.Context, A, B, C) (T, error), a Flag[A], b Flag[B], c Flag[C], more ...Dependency) Flag[T] {
	return Add(g, name, func(ctx context.Context) (T, error) { return step(ctx, a.value, b.value, c.value) }, append([]Dependency{a, b, c}, more...)...)
}

// Do3 is Do for a step that takes three values.
func Do3[A, B, C any](g *Graph, name string, step func(context.Context, A, B, C) error, a Flag[A], b Flag[B], c Flag[C], more ...Dependency) Fact {
	return Do(g, name, func(ctx context.Context) error { return step(ctx, a.value, b.value, c.value) }, append([]Dependency{a, b, c}, more...)...)
}

// Add4 is Add for a step that takes four values.
func Add4[A, B, C, D, T any](g *Graph, name string, step func(context.Context, A, B, C, D) (T, error), a Flag[A], b Flag[B], c Flag[C], d Flag[D], more ...Dependency) Flag[T] {
	return Add(g, name, func(ctx context.Context) (T, error) { return step(ctx, a.value, b.value, c.value, d.value) }, append([]Dependency{a, b, c, d}, more...)...)
}
