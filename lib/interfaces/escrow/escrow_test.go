package escrow

import (
	"context"
	"slices"
	"testing"

	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
)

// masters deposit a cluster's parcel or, with none, claim what is kept.
type masters struct {
	cluster string
	kept    bool
	claimed []Parcel
}

func (m *masters) hook(ctx context.Context, _ *jujutest.Unit, hook *juju.Hook) error {
	relations, err := hook.Relations(ctx, "etcd")
	switch {
	case err != nil || len(relations) == 0:
	case m.cluster == "":
		m.claimed, err = Claim(ctx, hook, relations...)
	default:
		m.kept, err = Deposit{Secret: "deposit", Cluster: m.cluster, Pack: func() (string, error) { return "keys of " + m.cluster, nil }}.Offer(ctx, hook, relations...)
	}
	return err
}

func TestEveryParcelOutlivesItsMastersAndTheHoldersLeader(t *testing.T) {
	model := jujutest.NewModel(t)
	holder := model.Deploy("etcd", jujutest.ReadCharm(t, "../../../charms/etcd"), func(ctx context.Context, _ *jujutest.Unit, hook *juju.Hook) error {
		relations, err := hook.Relations(ctx, "db")
		if err != nil {
			return err
		}
		return Hold(ctx, hook, relations...)
	})
	first := holder.AddUnit()
	holder.AddUnit()
	visit := func(name string, m *masters) {
		application := model.Deploy(name, jujutest.ReadCharm(t, "../../../charms/master"), m.hook)
		unit := application.AddUnit()
		relation := model.Integrate(application, holder)
		model.Settle()
		if run := holder.Leader().Fire("update-status"); len(run.Writes) > 0 {
			t.Errorf("a settled hook of the holder writes %v", run.Writes)
		}
		relation.Remove()
		unit.Vanish()
		model.Secrets = slices.DeleteFunc(model.Secrets, func(s *jujutest.Secret) bool { return s.Owner == application })
		model.Settle()
	}

	for name, cluster := range map[string]string{"one": "a", "two": "b", "one-again": "a"} {
		m := &masters{cluster: cluster}
		if visit(name, m); !m.kept {
			t.Errorf("%s got no receipt", name)
		}
	}
	first.Vanish()
	heir := &masters{}
	visit("heir", heir)
	if want := []Parcel{{"a", "keys of a"}, {"b", "keys of b"}}; len(heir.claimed) != len(want) || !slices.Contains(heir.claimed, want[0]) || !slices.Contains(heir.claimed, want[1]) {
		t.Errorf("got %v, want %v", heir.claimed, want)
	}
}
