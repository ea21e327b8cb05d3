package install_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"leadline/lib/agent/agentapi"
	"leadline/lib/agent/fetch"
	"leadline/lib/agent/fetch/fetchtest"
	"leadline/lib/base/disk"
	"leadline/lib/base/flags"
	"leadline/lib/base/layout"
	"leadline/lib/base/repair"
	"leadline/lib/base/stored"
	"leadline/lib/charm/install"
	"leadline/lib/charm/unit"
	"leadline/lib/charm/unit/unittest"
	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
	"leadline/lib/release/catalog"
)

// charm is the real charm's first steps, and one program.
func charm(program string, endpoints unit.Endpoints) func(*unit.Unit) unit.Charm {
	return func(u *unit.Unit) unit.Charm {
		run := func(ctx context.Context, payloads unit.Payloads) error {
			service := u.Service(payloads.Active, program)
			service.Health.Socket = program
			return u.Services.Ensure(ctx, service)
		}
		return unit.Charm{Graph: func(g *flags.Graph) unit.Conclusion {
			payloads := flags.Add(g, "payload.installed", install.Step(u, endpoints))
			agent := flags.Do1(g, "agent.running", u.RunAgent, payloads)
			flags.Do1(g, "running", run, payloads, agent)
			return unit.Conclusion{Summary: "serving", Version: u.VersionOf(payloads.Value().Active, program)}
		}}
	}
}

type cluster struct {
	*unittest.Model
	t                *testing.T
	server           *fetchtest.Server
	masters, workers *unittest.Application
	master, worker   *unittest.Unit
	control          *jujutest.Relation
}

// deploy returns a cluster with a catalog of 1.33.4 and no resources, before any hook.
func deploy(t *testing.T) *cluster {
	t.Parallel()
	c := &cluster{Model: unittest.NewModel(t), t: t, server: fetchtest.Registry(t)}
	c.masters = c.Deploy("kubernetes-master", layout.Master, jujutest.ReadCharm(t, "../../../charms/master"),
		charm("kube-apiserver", unit.Endpoints{Peers: "cluster", Workers: "kube-control"}))
	c.workers = c.Deploy("kubernetes-worker", layout.Worker, jujutest.ReadCharm(t, "../../../charms/worker"),
		charm("kubelet", unit.Endpoints{Masters: "kube-control"}))
	c.masters.Attach("payload", "")
	c.workers.Attach("payload", "")
	c.master, c.worker = c.masters.AddUnit(), c.workers.AddUnit()
	c.control = c.Integrate(c.masters.Application, c.workers.Application)
	c.publish("1.33.4")
	c.login(c.masters.Application, c.workers.Application)
	return c
}

func running(t *testing.T) *cluster {
	c := deploy(t)
	c.fetch()
	c.wantAll("1.33.4", "serving")
	return c
}

func (c *cluster) login(readers ...*jujutest.Application) {
	c.masters.Configure(jujutest.Values{"catalog": string(c.server.Source), "catalog-credentials": string(c.AddSecret(c.server.Secret(), readers...).ID)})
}

func (c *cluster) payload(role layout.Role, version string) string {
	return unittest.Payload(c.t, role, map[string]string{"kubernetes": version})
}

func (c *cluster) publish(version string) {
	fetchtest.Add(c.t, c.server.Client, c.payload(layout.Master, version), c.payload(layout.Worker, version))
}

func (c *cluster) withdraw(version string) {
	fetchtest.Amend(c.t, c.server.Client, func(c catalog.Catalog) (catalog.Catalog, error) { return c.Without(version, "loses leases") })
}

// fetch settles the model, with enough rounds of the real fetchers for a catalog and then a payload.
func (c *cluster) fetch() {
	for range 3 {
		c.Settle()
		for _, u := range c.Units() {
			files := agentapi.FetchFiles{Paths: u.Paths}
			if plan, found, _ := stored.Load[agentapi.FetchPlan](files.Plan()); found && u.Fetcher.Alive {
				_ = fetch.Fetcher{Files: files}.Round(c.t.Context(), plan) // A failure is in the report.
				u.Wake()
			}
		}
	}
	c.Settle()
}

// wantAll requires every unit to be active on a version, with part in its status.
func (c *cluster) wantAll(version, part string) {
	c.t.Helper()
	for _, u := range c.Units() {
		if u.WantStatus(juju.Active, part); u.Version != version {
			c.t.Fatalf("%s runs %q, want %s", u.Name, u.Version, version)
		}
	}
}

func TestDeployFromACatalog(t *testing.T) {
	c := deploy(t)
	second := c.masters.AddUnit()
	c.server.Requests()
	c.Settle()
	c.master.WantStatus(juju.Maintenance, "reading the catalog")
	c.worker.WantStatus(juju.Waiting, "kubernetes-master has no release: reading the catalog")
	if asked := c.server.Requests(); len(asked) > 0 {
		t.Errorf("hooks asked for %v", asked)
	}
	c.fetch()
	c.wantAll("1.33.4", "serving")
	for _, u := range c.Units() {
		u.WantSettled()
		if n := u.Fire("update-status").Count("resource-get"); n > 0 {
			t.Errorf("a settled hook of %s asks for the resource", u.Name)
		}
		if files := (agentapi.FetchFiles{Paths: u.Paths}); disk.Exists(files.Catalog()) != (u == c.master) || disk.Exists(files.Plan()) != (u == c.master) {
			t.Errorf("%s has a catalog or a fetcher, or leads without them", u.Name)
		}
	}

	c.server.Intercept(fetchtest.Down)
	c.masters.Elect(second.Unit)
	c.fetch()
	c.wantAll("1.33.4", "serving")
	second.WantStatus(juju.Active, "the last choice stands")
}

func TestProgressIsShownAndOutlivesAReboot(t *testing.T) {
	c := running(t)
	added := c.workers.AddUnit()
	c.Settle()
	files := agentapi.FetchFiles{Paths: added.Paths}
	plan, _, _ := stored.Load[agentapi.FetchPlan](files.Plan())
	if err := stored.Save(files.Report(), agentapi.FetchReport{Source: plan.Source, SHA256: plan.Download.SHA256, Percent: 40}); err != nil {
		t.Fatal(err)
	}
	added.Wake()
	added.WantStatus(juju.Maintenance, "downloading 1.33.4: 40% of")
	added.Fetcher.Alive = false
	added.Fire("start")
	c.fetch()
	c.wantAll("1.33.4", "serving")
	if added.Fetcher.Starts != 2 {
		t.Errorf("the fetcher was started %d times", added.Fetcher.Starts)
	}
}

func TestNewReleaseMovesNothingAndNewUnitsMatchTheCluster(t *testing.T) {
	c := running(t)
	c.publish("1.34.3")
	c.fetch()
	c.workers.AddUnit()
	c.masters.AddUnit()
	c.fetch()
	c.wantAll("1.33.4", "upgrade ready: payload 1.34.3")

	c.publish("1.35.0")
	c.fetch()
	c.wantAll("1.33.4", "skips 1.34")

	c.masters.Configure(jujutest.Values{"channel": "v1.33/stable"})
	c.fetch()
	if c.wantAll("1.33.4", "serving"); c.worker.Status.Message != "serving" || c.worker.Daemon.Starts("kubelet") != 1 {
		t.Errorf("the worker is %v, and has restarted or has a remark", c.worker.Status)
	}
}

func TestAWorkerThatLosesItsMastersKeepsTheirPayload(t *testing.T) {
	c := running(t)
	c.control.Remove()
	c.fetch()
	c.wantAll("1.33.4", "serving")
}

func TestWithdrawnRelease(t *testing.T) {
	c := running(t)
	c.withdraw("1.33.4")
	c.fetch()
	c.wantAll("1.33.4", "1.33.4 is withdrawn (loses leases)")
	c.publish("1.33.3")
	c.fetch()
	c.wantAll("1.33.4", "1.33.4 is withdrawn (loses leases); upgrade ready: payload 1.33.3")
	added := c.workers.AddUnit()
	if c.fetch(); added.Version != "1.33.3" {
		t.Errorf("a new unit took %q", added.Version)
	}
}

func TestLastGoodCatalogServes(t *testing.T) {
	c := deploy(t)
	c.publish("1.34.3")
	c.masters.Configure(jujutest.Values{"channel": "1.33"})
	c.fetch()
	c.server.Intercept(fetchtest.Down)
	c.fetch()
	c.master.WantStatus(juju.Active, "using catalog v2: "+c.server.Source.Host()+" answers 503")

	c.masters.Configure(jujutest.Values{"channel": "1.34"})
	c.fetch()
	c.worker.WantStatus(juju.Active, "answers 503 Service Unavailable for the payload")
	c.server.Intercept(nil)
	c.fetch()
	c.wantAll("1.33.4", "upgrade ready")
}

func TestBadOptionsBlockAndStopNothing(t *testing.T) {
	c := running(t)
	for channel, want := range map[string]string{"1.3": `option channel: YAML reads 1.30 as 1.3`, "1.36": "nothing in channel 1.36: choose from 1.33"} {
		c.masters.Configure(jujutest.Values{"channel": channel})
		c.fetch()
		c.master.WantStatus(juju.Blocked, want)
		added := c.workers.AddUnit()
		c.fetch()
		if added.WantStatus(juju.Active, "serving"); !c.master.Daemon.Healthy("kube-apiserver") {
			t.Error("the master has stopped")
		}
	}
}

func TestBadCatalogOptionOnANewCluster(t *testing.T) {
	c := deploy(t)
	c.masters.Configure(jujutest.Values{"catalog": "http://example.com"})
	c.fetch()
	c.master.WantStatus(juju.Blocked, "option catalog")
	c.worker.WantStatus(juju.Waiting, "kubernetes-master has no release: option catalog")
}

func TestSecretMustBeGranted(t *testing.T) {
	c := deploy(t)
	c.login(c.masters.Application)
	c.fetch()
	c.worker.WantStatus(juju.Blocked, "juju grant-secret")
	if plan, _, _ := stored.Load[agentapi.FetchPlan](agentapi.FetchFiles{Paths: c.worker.Paths}.Plan()); !plan.Remind {
		t.Error("nothing would wake the worker after the grant")
	}
	c.login(c.masters.Application, c.workers.Application)
	c.fetch()
	c.wantAll("1.33.4", "serving")
}

func TestAttachedPayloadWinsUntilAnEmptyFileIsAttached(t *testing.T) {
	c := deploy(t)
	c.workers.Attach("payload", c.payload(layout.Worker, "1.33.1"))
	c.fetch()
	if c.worker.WantStatus(juju.Active, "the attached payload overrides channel stable"); c.worker.Version != "1.33.1" || c.worker.Fetcher.Starts > 0 {
		t.Fatalf("the worker runs %s, after %d fetchers", c.worker.Version, c.worker.Fetcher.Starts)
	}
	empty := filepath.Join(t.TempDir(), "empty.tar.zst")
	if err := os.WriteFile(empty, nil, disk.Public); err != nil {
		t.Fatal(err)
	}
	c.workers.Attach("payload", empty)
	c.fetch()
	c.worker.WantStatus(juju.Active, "serving; upgrade ready: payload 1.33.4")
}

func TestNoCatalogIsNoFetcherAndNoRelationData(t *testing.T) {
	c := deploy(t)
	c.masters.Configure(jujutest.Values{"catalog": nil})
	c.Settle()
	c.worker.WantStatus(juju.Blocked, "payload is missing: juju attach-resource")
	c.masters.Attach("payload", c.payload(layout.Master, "1.34.3"))
	c.Settle()
	wrote := slices.ContainsFunc(c.History, func(run jujutest.Run) bool { return run.Count("relation-set") > 0 })
	if c.master.Status.Message != "serving" || c.master.Fetcher.Starts > 0 || wrote {
		t.Errorf("the master is %v, with a fetcher or relation data", c.master.Status)
	}
	c.masters.Configure(jujutest.Values{"channel": "1.35"})
	c.Settle()
	c.master.WantStatus(juju.Active, "overrides channel 1.35")
}

func TestCharmVersionBoundsTheChoice(t *testing.T) {
	c := deploy(t)
	if err := disk.Write(filepath.Join(c.master.CharmDir, "version"), []byte("v1.2.0-3-g69b31af-dirty"), disk.Public); err != nil {
		t.Fatal(err)
	}
	c.publish("1.34.3")
	fetchtest.Amend(t, c.server.Client, func(c catalog.Catalog) (catalog.Catalog, error) {
		c.Releases[1].MinCharm = "1.3.0"
		return c, nil
	})
	c.fetch()
	if c.wantAll("1.33.4", "serving"); strings.Contains(c.master.Status.Message, "upgrade") {
		t.Errorf("the master is %v", c.master.Status)
	}
}

func TestADamagedPayloadIsDownloadedAgain(t *testing.T) {
	c := running(t)
	c.publish("1.33.5") // The channel has moved on.
	c.fetch()
	c.wantAll("1.33.4", "upgrade ready")
	program := c.worker.Paths.Program("kubelet")
	if err := os.Remove(program); err != nil {
		t.Fatal(err)
	}
	c.worker.Wake()
	c.worker.WantStatus(juju.Maintenance, "payload file bin/kubelet is damaged; downloading")
	c.fetch()
	c.wantAll("1.33.4", "upgrade ready")
	if content, _ := os.ReadFile(program); !strings.Contains(string(content), "1.33.4") || len(repair.Log{Paths: c.worker.Paths}.All()) != 1 {
		t.Errorf("kubelet is %q after %v", content, repair.Log{Paths: c.worker.Paths}.All())
	}
}
