//go:build scenario

package scenarios

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"leadline/cmd/juju-leadline/model"
	"leadline/lib/release/payload"
	"leadline/tests/lab"
)

// The Makefile packs payloads of both.
const (
	oldRelease = "1.33.4"
	newRelease = "1.34.3"
)

const webManifest = `apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
      - name: web
        image: %s
        args: [serve]
        readinessProbe: {httpGet: {port: 8080}, periodSeconds: 1}
        lifecycle: {preStop: {sleep: {seconds: 3}}}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {type: NodePort, selector: {app: web}, ports: [{port: 8080, nodePort: 30080}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}
`

// TestReleases follows docs/releases.md, docs/upgrades.md and docs/registries.md.
func TestReleases(t *testing.T) {
	c := fresh(t, 4)
	registry := c.startRegistry()
	for _, stage := range []func(*cluster, *privateRegistry){
		deployFromTheCatalog, refuseWhatDoesNotFit, pullFromThePrivateRegistry, upgradeUnderLoad, returnFromABrokenPayload, withdrawTheRelease,
		upgradeEtcdFromAWebServer, upgradeInABatch, pullThroughAProxy,
	} {
		stage(c, registry)
	}
}

// runs is met when the units' status shows this workload version.
func runs(version string, units ...string) condition {
	return func(status model.Status) (err error) {
		for _, name := range units {
			if unit, _ := status.Unit(name); unit.Version != version {
				err = errors.Join(err, fmt.Errorf("%s runs %q: %s", name, unit.Version, unit.Message))
			}
		}
		return err
	}
}

func nodeUnits() []string { return []string{master, workerUnit(0), workerUnit(1)} }

func deployFromTheCatalog(c *cluster, registry *privateRegistry) {
	old := "build/payloads/" + oldRelease
	registry.catalog("publish", old+"/master.tar.zst", old+"/worker.tar.zst", "build/payloads/etcd.tar.zst")
	source := []string{"--config", "catalog=" + registryHost + "/catalog", "--config", "catalog-credentials=" + registry.secret}
	for _, args := range [][]string{
		append([]string{"./build/charms/leadline-etcd.charm", "etcd", "--to=0"}, source...),
		append([]string{"./build/charms/leadline-master.charm", "kubernetes-master", "--to=0", "--config", "channel=1.33/stable"}, source...),
		{"./build/charms/leadline-worker.charm", "kubernetes-worker", "-n2", "--to=1,2"},
	} {
		c.juju(append([]string{"deploy", "--base", "ubuntu@22.04"}, args...)...)
	}
	c.juju("grant-secret", "registry", "etcd,kubernetes-master,kubernetes-worker")
	c.juju("integrate", "kubernetes-master", "etcd")
	c.juju("integrate", "kubernetes-master", "kubernetes-worker")
	c.waitFor("the old release", settleLimit, allOf(active(), runs(oldRelease, nodeUnits()...)))
}

// unpack opens one of the built payloads in a folder of the scenario's.
func (c *cluster) unpack(role string) *payload.Payload { return c.unpackOf("", role) }

func (c *cluster) unpackOf(release, role string) *payload.Payload {
	store := payload.Store{Dir: c.t.TempDir(), Charm: "leadline-" + role, Arch: runtime.GOARCH}
	p, err := store.Unpack(c.t.Context(), c.lab.Built("payloads", release, role+".tar.zst"))
	c.must(err)
	return p
}

// patched returns a payload in which one file is replaced or added.
func (c *cluster) patched(role, path, source string) string {
	return c.repacked(role, func(_ *payload.Manifest, sources map[string]string) { sources[path] = source })
}

func (c *cluster) repacked(role string, edit func(manifest *payload.Manifest, sources map[string]string)) string {
	p := c.unpack(role)
	sources := map[string]string{}
	for _, file := range p.Files {
		sources[file.Path] = filepath.Join(p.Dir, file.Path)
	}
	edit(&p.Manifest, sources)
	out, err := os.Create(filepath.Join(c.t.TempDir(), role+".tar.zst"))
	c.must(err)
	c.must(errors.Join(payload.Write(out, p.Manifest, sources), out.Close()))
	return out.Name()
}

func refuseWhatDoesNotFit(c *cluster, _ *privateRegistry) {
	c.deployCharm("worker", "early", "--to=3")
	c.juju("integrate", "kubernetes-master", "early")
	skipping := c.repacked("worker", func(manifest *payload.Manifest, _ map[string]string) { manifest.Versions["kubernetes"] = "1.35.0" })
	c.juju("attach-resource", "kubernetes-worker", "payload="+skipping)

	c.waitStatus("early/0", model.Blocked, unhurried, "kubelet "+newRelease+" would be newer than the API of "+master)
	if pids := c.pids(3, "kubelet"); pids != "" {
		c.t.Errorf("a kubelet that is too new runs as %s", pids)
	}
	c.juju("remove-application", "--no-prompt", "early")
	c.waitStatus(worker0, model.Active, unhurried, "the new payload cannot be used")
	c.wantIn(c.runFails(worker0, "upgrade", "force=true"), "skip")

	c.juju("attach-resource", "kubernetes-worker", "payload="+c.tempFile("empty.tar.zst", ""))
	c.waitFor("the early unit gone", unhurried, unitGone("early/0"))
	c.waitActive()
}

func (c *cluster) runPodFrom(name, image string, flags ...string) {
	c.t.Helper()
	c.kubectl(slices.Concat([]string{"run", name, "--image", image, "--image-pull-policy=Always"}, flags, []string{"--", "serve"})...)
}

func (c *cluster) wantPodFrom(name, image string, flags ...string) {
	c.t.Helper()
	c.runPodFrom(name, image, flags...)
	c.kubectl("wait", "--for=condition=Ready", "--timeout=2m", "pod/"+name)
	c.kubectl("delete", "pod", name, "--now")
}

func pullFromThePrivateRegistry(c *cluster, registry *privateRegistry) {
	registry.push("web:1")
	c.juju("config", "kubernetes-master", "image-registry="+registryHost,
		fmt.Sprintf("registries={%q: {secret: %q}, %q: {secret: %[2]q}}", registryHost, registry.secret, registryName))
	for machine := range lab.ID(3) {
		c.eventually("the registry known to containerd", unhurried, func() error {
			_, err := c.tryOn(machine, "ls /etc/containerd/certs.d/{"+registryHost+",registry.k8s.io}/hosts.toml")
			return err
		})
	}
	c.wantPodFrom("mirrored", "registry.k8s.io/web:1")
	_, err := c.tryExec(fmt.Sprintf(webManifest, registryHost+"/web:1"), "kubectl", "apply", "--filename=-")
	c.must(err)
	c.kubectl("rollout", "status", "deployment/web", "--timeout=2m")
}

// askWeb calls the Service through the master's node, on a new connection each time.
func (c *cluster) askWeb(ctx context.Context) error {
	client := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DialContext: c.lab.Dial, DisableKeepAlives: true}}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://10.77.0.11:30080/", nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func upgradeUnderLoad(c *cluster, registry *privateRegistry) {
	registry.catalog("publish", "build/payloads/master.tar.zst", "build/payloads/worker.tar.zst")
	c.juju("config", "kubernetes-master", "channel=v1.34")
	for _, unit := range nodeUnits() {
		c.waitStatus(unit, model.Active, unhurried, "upgrade ready: payload "+newRelease)
	}
	c.must(runs(oldRelease, nodeUnits()...)(c.status()))
	c.wantIn(c.runFails(worker0, "upgrade"), "newer than")
	c.waitNothingInTheWay()

	stop := c.callWeb()
	c.run(master, "upgrade-cluster")
	c.waitStatus(master, model.Maintenance, unhurried, "trying "+newRelease)
	c.hooksMayDie = true
	c.on(0, "systemctl restart jujud-machine-0")
	c.run(master, "pause-upgrade")
	c.waitFor("a pause after the master", settleLimit,
		allOf(unitIs(master, model.Active, "upgrade paused with 2 to go"), runs(newRelease, master), runs(oldRelease, workerUnit(0), workerUnit(1))))
	upgradeOneWorker(c)
	c.run(master, "upgrade-cluster", "snapshot=false")
	c.waitFor("the new release", settleLimit, allOf(active(), runs(newRelease, nodeUnits()...)))
	stop()
	c.wantIn(c.on(0, "ls /var/lib/etcd/snapshots"), "manual-")
	c.smokeTest()
}

func upgradeOneWorker(c *cluster) {
	c.runGuarded("kubernetes.io/hostname: machine-1")
	c.run(worker0, "upgrade", "drain-timeout=5")
	c.waitStatus(worker0, model.Blocked, unhurried, newRelease+" failed, "+oldRelease+" runs: no drain in 5s")
	c.waitNode("machine-1", "takes pods again", func(node *corev1.Node) bool { return !node.Spec.Unschedulable })

	c.kubectl("delete", "deployment,pdb", "guarded")
	c.run(worker0, "upgrade")
	c.waitFor("one worker upgraded", settleLimit, allOf(active(worker0), runs(newRelease, worker0), runs(oldRelease, workerUnit(1))))
}

func upgradeInABatch(c *cluster, _ *privateRegistry) {
	c.juju("attach-resource", "kubernetes-worker", "payload="+c.patched("worker", "cni/extra", "/bin/true"))
	for n := range 2 {
		c.waitStatus(workerUnit(n), model.Active, unhurried, "upgrade ready")
	}
	c.waitActive()
	c.run(master, "upgrade-cluster", "batch-size=2", "drain=false", "snapshot=false")
	c.waitFor("both workers at once", unhurried, allOf(unitIs(worker0, model.Maintenance, "trying"), unitIs(workerUnit(1), model.Maintenance, "trying")))
	c.waitActive()
	for machine := lab.ID(1); machine <= 2; machine++ {
		c.on(machine, "/opt/cni/bin/extra")
	}
}

func returnFromABrokenPayload(c *cluster, _ *privateRegistry) {
	c.juju("attach-resource", "kubernetes-worker", "payload="+c.patched("worker", "bin/kubelet", "/bin/false"))
	for n := range 2 {
		c.waitStatus(workerUnit(n), model.Active, unhurried, "upgrade ready", "overrides channel")
	}
	c.waitActive()
	untouched := c.pids(2, "kubelet")
	c.run(master, "upgrade-cluster", "drain=false", "snapshot=false", "timeout=15s")
	c.waitStatus(worker0, model.Blocked, settleLimit, "failed, "+newRelease+" runs", "kubelet")
	c.waitStatus(master, model.Blocked, unhurried, "upgrade halted at "+worker0)
	c.wantReadyNodes("machine-0", "machine-1", "machine-2")
	if c.pids(2, "kubelet") != untouched {
		c.t.Error("the roll went on to the second worker")
	}
	c.juju("attach-resource", "kubernetes-worker", "payload="+c.tempFile("empty.tar.zst", ""))
	c.waitActive()
}

func upgradeEtcdFromAWebServer(c *cluster, registry *privateRegistry) {
	program, err := os.ReadFile(c.unpack("etcd").Bin("etcd"))
	c.must(err)
	web := registry.startWebServer()
	c.exec("leadline-catalog", "publish", web.folder, c.patched("etcd", "bin/etcd", c.tempFile("etcd", string(program)+"patched")))
	c.juju("config", "etcd", "catalog="+web.url)
	c.waitStatus("etcd/0", model.Active, unhurried, "upgrade ready")
	if !web.resumed.Load() {
		c.t.Error("the download that was cut off began again from its start")
	}
	c.run("etcd/0", "upgrade-cluster")
	c.eventually("the patched etcd", unhurried, func() error {
		end, err := c.tryOn(0, "tail -c 7 /proc/$(pgrep -x etcd)/exe")
		return contains(end, err, "patched")
	})
	c.waitActive()
	c.kubectl("get", "deployment/web")
}

func withdrawTheRelease(c *cluster, registry *privateRegistry) {
	registry.catalog("withdraw", newRelease, "it leaks")
	c.wantIn(registry.catalog("list"), oldRelease, "it leaks")
	c.juju("config", "kubernetes-master", "channel=1.34.3")
	for _, unit := range nodeUnits() {
		c.waitStatus(unit, model.Active, unhurried, "is withdrawn (it leaks)")
	}
	c.juju("config", "kubernetes-master", "channel=1.33")
	c.waitStatus(master, model.Active, unhurried, "the new payload cannot be used")
	c.wantIn(c.runFails(master, "upgrade"), oldRelease)
	c.juju("config", "kubernetes-master", "channel=1.34.3")

	registry.stop()
	c.waitStatus("etcd/0", model.Active, unhurried, "using catalog v")
	registry.start()
}

func pullThroughAProxy(c *cluster, _ *privateRegistry) {
	proxy := c.serveProxy().url
	c.juju("model-config", "juju-https-proxy="+proxy, "juju-no-proxy=127.0.0.1,localhost,"+lab.Subnet)
	for n := range 2 {
		c.eventually("containerd behind the proxy", unhurried, func() error {
			c.updateStatus(workerUnit(n))
			environment, err := c.tryOn(lab.ID(n+1), `tr '\0' '\n' </proc/$(pgrep -x containerd)/environ`)
			return contains(environment, err, "HTTPS_PROXY="+proxy)
		})
	}
	c.wantPodFrom("proxied", registryName+"/web:1")
}
