package property

import (
	"context"
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"leadline/lib/cloud"
	"leadline/lib/interfaces/cloudrel"
	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
)

const cloudController, cloudPassword = "leadline-cloud-controller", "password-of-the-cloud"

// cloudAPI is the cloud as one of the integrator's units finds it.
type cloudAPI struct {
	*world
	unit juju.UnitName
}

func (c cloudAPI) open(_ context.Context, credentials cloud.Credentials, _ cloud.Owner) (cloud.Provider, error) {
	return c, credentials.Require("password")
}

func (cloudAPI) Purge(context.Context, cloud.Part) ([]cloud.Change, error) { return nil, nil }

func (c cloudAPI) Survey(_ context.Context, machines []cloud.Machine) (cloud.Site, error) {
	rule := &cloud.Rule{Action: cloud.Allow}
	switch c.faults[c.unit] {
	case serverHanging:
		return nil, cloud.API("OpenStack").Failed("a survey", context.DeadlineExceeded)
	case ruleMissing:
		rule = cloud.Lacking("an internal rule")
	}
	s := site{Layout: new(cloud.Layout)}
	for _, machine := range machines {
		s.Hosts = append(s.Hosts, cloud.Host{
			Span: cloud.SpanFrom(machine.Addr, 1), Network: "the network", ProviderID: machine.Addr.String(),
			Filters: []*cloud.Filter{{Direction: cloud.Ingress, Default: rule}},
		})
	}
	return s, nil
}

// site has the calls that hooks make where nobody has asked for a repair. The others are left to the nil Site.
type site struct {
	*cloud.Layout
	nilSite
}

// nilSite is a level further down than the Layout, whose method so comes first.
type nilSite struct{ cloud.Site }

func (site) Opened() cloud.Opening { return cloud.Opening{} }

func (site) Controller(context.Context, cloud.Cluster) (cloud.Controller, error) {
	return cloud.Controller{Files: map[string]string{cloudrel.ConfigFile: cloudPassword}}, nil
}

// alarm is the timer of one of the integrator's units, which has no agent.
type alarm cloudAPI

func (a alarm) Set(_ context.Context, on bool) error {
	a.alarms[a.unit] = on
	return nil
}

func (w *world) ringAlarms() {
	for _, u := range w.Units() {
		if w.alarms[u.Name] {
			must(0, u.Wake().Err)
			w.Settle()
		}
	}
}

func (w *world) cloudController() corev1.Container {
	for _, set := range all[*appsv1.DaemonSet](w.api, metav1.NamespaceSystem) {
		if set.Name == cloudController {
			return set.Spec.Template.Spec.Containers[0]
		}
	}
	return corev1.Container{}
}

// wantCloudController holds that the masters run one, and know the machine of each node and of no other.
func (w *world) wantCloudController() {
	offer, _ := jujutest.Get(w.links[2].Relation, w.integrators.Name, cloudrel.OfferKey)
	want := map[string]string{}
	for name, node := range w.api.nodes() {
		want[node.Name] = address(w.Unit(name)).String()
	}
	if offer.Controller == nil || !maps.Equal(offer.Controller.ProviderIDs, want) || len(offer.Findings) > 0 || w.cloudController().Image == "" {
		w.t.Errorf("the masters are offered %+v with %+v, and run %q; want the machines %v", offer, offer.Controller, w.cloudController().Image, want)
	}
}
