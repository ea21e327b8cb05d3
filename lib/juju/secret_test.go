package juju_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"leadline/lib/juju"
)

const password juju.Secret[string] = "password"

func create(t *testing.T, f fixture) (id juju.SecretID) {
	t.Helper()
	in(t, f.leader, func(ctx context.Context, h *juju.Hook) {
		var err error
		id, err = password.Create(ctx, h, "first")
		check(t, err)
	})
	return id
}

func wantPassword(ctx context.Context, t *testing.T, h *juju.Hook, want string) {
	t.Helper()
	got, found, err := password.Read(ctx, h)
	check(t, err)
	if got != want || found != (want != "") {
		t.Errorf("got %q (found: %t), want %q", got, found, want)
	}
}

func TestPeersReadTheLatestValue(t *testing.T) {
	f := setUp(t)
	reads := func(want string) {
		in(t, f.follower, func(ctx context.Context, h *juju.Hook) { wantPassword(ctx, t, h, want) })
	}
	reads("")
	create(t, f)
	reads("first")
	in(t, f.leader, func(ctx context.Context, h *juju.Hook) { check(t, password.Update(ctx, h, "second")) })
	reads("second")
	in(t, f.follower, func(ctx context.Context, h *juju.Hook) {
		if err := password.Update(ctx, h, "third"); err == nil {
			t.Error("a follower changed it")
		}
	})
}

func TestAValueMayOutgrowOneField(t *testing.T) {
	f := setUp(t)
	create(t, f)
	for _, value := range []string{strings.Repeat("0123456789", 2000), "short"} {
		in(t, f.leader, func(ctx context.Context, h *juju.Hook) { check(t, password.Update(ctx, h, value)) })
		in(t, f.follower, func(ctx context.Context, h *juju.Hook) { wantPassword(ctx, t, h, value) })
	}
}

// The URI goes into relation data, where a second spelling would be a change.
func TestSecretHasOneURI(t *testing.T) {
	f := setUp(t)
	created := create(t, f)
	in(t, f.leader, func(ctx context.Context, h *juju.Hook) {
		found, err := password.ID(ctx, h)
		check(t, err)
		equal(t, found, created)
	})
}

func TestOthersReadOnlyWhatIsGranted(t *testing.T) {
	f := setUp(t)
	id := create(t, f)
	for _, want := range []string{"", "first"} {
		in(t, f.client, func(ctx context.Context, h *juju.Hook) {
			got, found, err := juju.ReadGranted[string](ctx, h, id)
			check(t, err)
			equal(t, got, want)
			equal(t, found, want != "")
		})
		in(t, f.leader, func(ctx context.Context, h *juju.Hook) { check(t, only(ctx, t, h, "db").Grant(ctx, id)) })
	}
}

func TestUserSecret(t *testing.T) {
	f := setUp(t)
	fields := map[string]string{"access-key": "AK"}
	granted, withheld := f.AddSecret(fields, f.store), f.AddSecret(fields)
	in(t, f.follower, func(ctx context.Context, h *juju.Hook) {
		for id, want := range map[juju.SecretID]map[string]string{granted.ID: fields, withheld.ID: nil, "secret:cs8ahrfmp25c76ghv5a0": nil} {
			got, err := h.UserSecret(ctx, id)
			check(t, err)
			equal(t, got, want)
		}
	})
}

func TestUnreachableControllerIsNoMissingSecret(t *testing.T) {
	f := setUp(t)
	create(t, f)
	f.leader.Failing = map[string]string{"secret-get": "connection is shut down"}
	in(t, f.leader, func(ctx context.Context, h *juju.Hook) {
		if _, _, err := password.Read(ctx, h); err == nil {
			t.Error("the leader would make a second secret")
		}
	})
}

func TestValueReachesNoCommandLineAndStaysInNoFile(t *testing.T) {
	f := setUp(t)
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	create(t, f)
	if commands := fmt.Sprint(f.History[0].Commands); strings.Contains(commands, "first") {
		t.Errorf("the value is in %s", commands)
	}
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v (%v)", left, err)
	}
}
