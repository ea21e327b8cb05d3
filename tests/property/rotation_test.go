package property

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"leadline/lib/base/disk"
	"leadline/lib/base/pki"
	"leadline/lib/base/rotation"
	"leadline/lib/charm/unit/unittest"
	"leadline/lib/controlplane"
	"leadline/lib/controlplane/ownership"
	"leadline/lib/etcd/etcdunit"
	"leadline/lib/interfaces/escrow"
	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
	"leadline/lib/kube"
	"leadline/lib/machine/supervisor"
	"leadline/lib/node"
)

const authenticationMap = "extension-apiserver-authentication"

func (w *world) keys() controlplane.Keys {
	keys, _ := jujutest.SecretValue(w.masters.Application, controlplane.KeysSecret)
	return keys
}

func (w *world) etcdAuthority() etcdunit.Authority {
	authority, _ := jujutest.SecretValue(w.etcd.Application, etcdunit.AuthoritySecret)
	return authority
}

func (w *world) leaderOf(a *application) *unittest.Unit { return w.Unit(a.Leader().Name) }

// phases returns those that are under way, by their rotations.
func (w *world) phases() map[string]rotation.Phase {
	r := w.keys().Rotations
	phases := map[string]rotation.Phase{"ca": r.CA.Phase, "keys": r.Keys.Phase, "etcd": w.etcdAuthority().Rotation.Phase}
	maps.DeleteFunc(phases, func(_ string, phase rotation.Phase) bool { return phase == "" })
	return phases
}

// act runs an action on an application's leader, and expects it to succeed.
func (w *world) act(a *application, action string, params jujutest.Values) juju.Results {
	w.t.Helper()
	w.tell("%s runs %s", a.Name, action)
	if action == "rotate-ca" {
		w.rotations[a]++
	}
	run := w.leaderOf(a).Act(action, params)
	if run.Err != nil || run.Failure != "" {
		w.t.Fatalf("%v", run)
	}
	return run.Results
}

// wantNote looks among the flags, since the simulated payload brings notes that crowd the status.
func (w *world) wantNote(a *application, part string) {
	w.t.Helper()
	if notes := fmt.Sprint(w.leaderOf(a).Verdict().Flags.Notes()); !strings.Contains(notes, part) {
		w.t.Errorf("%s notes %s, want %q", a.Name, notes, part)
	}
}

// finishRotations lets them run to their end, and the old token key's time run out.
func (w *world) finishRotations() {
	w.t.Helper()
	w.Settle()
	w.Now = w.Now.Add(controlplane.TokenGrace)
	w.converge()
	if phases := w.phases(); len(phases) > 0 {
		w.t.Fatalf("the rotations stop at %v", phases)
	}
	w.wantOnly(w.keys(), w.etcdAuthority())
}

// keepOldTrust puts in the API what a real one would hold of the CA and the keys.
func (w *world) keepOldTrust() {
	ca := string(w.keys().CA.Cert)
	for _, object := range []runtime.Object{
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: authenticationMap}, Data: map[string]string{"client-ca-file": ca}},
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "precious"}},
	} {
		must(0, w.api.objects.Add(object))
	}
}

func (w *world) wantDataRenewed() {
	w.t.Helper()
	for _, entry := range all[*corev1.ConfigMap](w.api, metav1.NamespaceSystem) {
		if entry.Name == authenticationMap && entry.Data["client-ca-file"] != string(w.keys().CA.Cert) {
			w.t.Error("aggregated API servers still trust the old CA")
		}
	}
	for _, secret := range all[*corev1.Secret](w.api, "") {
		if key := w.api.sealedWith[secret.Namespace+"/"+secret.Name]; !strings.Contains(key, fmt.Sprintf("key%d,", w.keys().WritingKey())) {
			w.t.Errorf("Secret %s is under the key %.10q", secret.Name, key)
		}
	}
}

func TestRotationSeeds(t *testing.T) { rotateSeeds(t, 3) }

func rotateSeeds(t *testing.T, seeds uint64) {
	for seed := range seeds {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			t.Parallel()
			rotateUnderFire(t, seed)
		})
	}
}

// rotateUnderFire kills one hook in four and changes leaders, from the first phase to the last.
func rotateUnderFire(t *testing.T, seed uint64) {
	const mostMoves = 3000
	w := running(t, 3, 2+int(seed%2), 2, 0)
	w.keepOldTrust()
	oldKeys, oldEtcd := w.keys(), w.etcdAuthority()
	c := &chaos{world: w, Rand: rand.New(rand.NewPCG(seed, 2))}
	w.Shuffle(seed)
	check, killedIn := trustCheck{w, map[[2]pki.PEM]bool{}}, map[string]bool{}
	asked := []func(){
		func() { w.act(w.masters, "rotate-ca", nil) }, func() { w.act(w.masters, "rotate-keys", nil) }, func() { w.act(w.etcd, "rotate-ca", nil) },
	}
	c.Shuffle(len(asked), func(i, j int) { asked[i], asked[j] = asked[j], asked[i] })
	for move := 0; len(asked) > 0 || len(w.phases()) > 0; move++ {
		switch dice, phases, first := c.IntN(100), w.phases(), len(w.History); {
		case move == mostMoves:
			t.Fatalf("the rotations stop at %v", phases)
		case len(asked) > 0 && (dice < 4 || len(phases) == 0):
			asked[0]()
			asked = asked[1:]
		case dice < 7:
			a := pick(c, []*application{w.etcd, w.masters})
			c.elect(a, pick(c, c.staying(a)))
		case dice < 10:
			w.Now = w.Now.Add(time.Minute)
		default:
			if c.runHook(); slices.ContainsFunc(w.History[first:], jujutest.Run.Killed) {
				for what, phase := range phases {
					killedIn[what+" "+string(phase)] = true
				}
			}
		}
		check.run()
		w.wantOneTurn()
	}
	if len(killedIn) != 9 {
		t.Errorf("hooks were killed only in %v", slices.Sorted(maps.Keys(killedIn)))
	}
	w.finishRotations()
	keys := w.keys()
	if keys.CA.Cert == oldKeys.CA.Cert || keys.FrontProxy.Cert == oldKeys.FrontProxy.Cert || keys.ServiceAccount == oldKeys.ServiceAccount || w.etcdAuthority().Cert == oldEtcd.Cert {
		t.Error("a CA or a key is as it was")
	}
	w.wantDataRenewed()
	w.wantNoLeak()
}

// wantOneTurn holds that at most one node has been told to take the step, and has yet to.
func (w *world) wantOneTurn() {
	step := w.keys().Rotations.Step
	var told []juju.UnitName
	for name, n := range w.api.nodes() {
		u := w.Unit(name)
		if services := (supervisor.Supervisor{Paths: u.Paths}); n.Annotations[kube.StepAnnotation] == strconv.Itoa(step) && services.Reached(step, node.Kubelet) != step {
			told = append(told, name)
		}
	}
	if len(told) > 1 {
		w.t.Fatalf("%v have their turn at once", told)
	}
}

func TestAUnitThatCannotRestartHoldsThePhaseAndIsNamed(t *testing.T) {
	t.Parallel()
	w := running(t, 3, 2, 2, 0)
	master, worker := w.staying(w.masters)[1], w.staying(w.workers)[0]
	w.faults[master.Name] = serverHanging
	w.act(w.masters, "rotate-ca", nil)
	w.act(w.etcd, "rotate-ca", nil)
	w.Settle()
	w.leaderOf(w.masters).WantStatus(juju.Maintenance, "rotating the CA, phase 1 of 3 (trust): waiting for "+string(master.Name))
	w.leaderOf(w.etcd).WantStatus(juju.Maintenance, "rotating etcd's CA, phase 1 of 3 (trust): waiting for "+string(master.Name))

	clear(w.faults)
	healthy := worker.Daemon.Unhealthy
	worker.Daemon.Unhealthy = func(p supervisor.Process) bool { return p.Name == node.Kubelet }
	w.Settle()
	w.leaderOf(w.masters).WantStatus(juju.Maintenance, "phase 1 of 3 (trust): waiting for "+string(worker.Name)+" and 1 more")
	if starts := w.staying(w.workers)[1].Daemon.Starts(node.Kubelet); starts != 1 {
		t.Errorf("the next worker's kubelet has started %d times", starts)
	}

	// One that is removed holds nothing up, and one that comes takes the step as it finds it.
	worker.Daemon.Unhealthy = healthy
	worker.Vanish()
	for _, a := range w.applications {
		w.addUnit(a)
	}
	w.finishRotations()
}

func TestACANearItsEndIsReplacedUnasked(t *testing.T) {
	t.Parallel()
	w := running(t, 1, 1, 1, 0)
	pass := func(period time.Duration) {
		w.Now = w.Now.Add(period)
		for _, u := range w.Units() {
			u.Queue("update-status")
		}
		w.api.mayRefuse = true // The certificates run out on the way.
		w.converge()
		w.api.mayRefuse, w.api.refused = false, nil
	}
	pass(pki.AuthorityLife - 2*pki.Life - time.Hour)
	if phases := w.phases(); len(phases) > 0 {
		t.Fatalf("with over two years left, the CAs are at %v", phases)
	}

	w.rotations[w.masters], w.rotations[w.etcd] = 1, 1
	old := w.keys().CA.Cert
	pass(2 * time.Hour)
	// What people hold of the old CA runs out first.
	until := "the old CA counts until " + w.Now.Add(pki.Life).UTC().Format(time.DateOnly)
	w.wantNote(w.masters, until)
	w.wantNote(w.etcd, until)
	pass(pki.Life + time.Hour)
	w.finishRotations()
	if w.keys().CA.Cert == old {
		t.Error("the CA is as it was")
	}
}

func TestAWorkerThatHasMissedARotationCatchesUp(t *testing.T) {
	t.Parallel()
	w := running(t, 1, 1, 1, 0)
	worker := w.staying(w.workers)[0]
	ca, cert := must(pki.Read(worker.Paths.Cert("ca"))), must(pki.Read(worker.Paths.Cert("node")))
	w.act(w.masters, "rotate-ca", nil)
	w.finishRotations()

	w.tell("the worker's disk is put back as it was")
	must(0, errors.Join(
		disk.Write(worker.Paths.Cert("ca"), []byte(ca), disk.Public), disk.Write(worker.Paths.Cert("node"), []byte(cert), disk.Public),
		disk.Remove(worker.Paths.State("step.json"))))
	worker.Queue("start")
	w.finishRotations()
}

func TestPodsThatKnowTheOldCAAreNamed(t *testing.T) {
	t.Parallel()
	w := running(t, 1, 1, 0, 0)
	pod := func(name, configMap string) *corev1.Pod {
		source := corev1.VolumeProjection{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: corev1.LocalObjectReference{Name: configMap}}}
		return &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name},
			Spec:       corev1.PodSpec{Volumes: []corev1.Volume{{VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{source}}}}}},
			Status:     corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(w.Now)}}}}},
		}
	}
	must(0, errors.Join(w.api.objects.Add(pod("till", "kube-root-ca.crt")), w.api.objects.Add(pod("bare", "prices"))))
	w.Now = w.Now.Add(time.Minute)
	w.act(w.masters, "rotate-ca", nil)
	w.finishRotations()
	master := w.leaderOf(w.masters)
	w.wantNote(w.masters, "the old CA lives on in pod shop/till")
	if run := master.Act("rotate-ca", nil); !strings.Contains(run.Failure, "force=true") || len(w.phases()) > 0 {
		t.Errorf("a second rotation would cut that pod off: %v", run)
	}

	must(0, w.api.objects.Update(corev1.SchemeGroupVersion.WithResource("pods"), pod("till", "kube-root-ca.crt"), "shop"))
	w.Now = w.Now.Add(time.Minute)
	w.converge()
	w.act(w.masters, "rotate-ca", jujutest.Values{"grace-hours": 24})
	w.converge()
	w.wantNote(w.masters, "the old CA counts until")
	w.act(w.masters, "rotate-ca", nil)
	w.finishRotations()
}

func TestLaterMastersTakeOverTheLatestKeys(t *testing.T) {
	t.Parallel()
	w := running(t, 1, 1, 1, 0)
	first := w.keys()
	for range 2 {
		w.act(w.masters, "rotate-keys", nil)
		w.act(w.masters, "rotate-ca", nil)
		w.finishRotations()
	}
	keys, mark := w.keys(), must(ownership.ReadMark(t.Context(), etcdStore{w, w.leaderOf(w.masters)}))
	if first.Opens(mark) || !keys.Opens(mark) || !keys.Opens(first.Mark()) || keys.ClusterID() != first.ClusterID() {
		t.Errorf("the data's mark is %+v", mark)
	}
	for _, holder := range []*application{w.etcd, w.workers} {
		var latest, byOldMark bool
		for _, secret := range w.Secrets {
			if secret.Owner != holder.Application || !strings.HasPrefix(secret.Label, "escrow-") {
				continue
			}
			parcel, _ := jujutest.SecretValue(holder.Application, juju.Secret[escrow.Parcel](secret.Label))
			kept, _ := controlplane.Unpack(parcel, mark)
			stolen, _ := controlplane.Unpack(parcel, first.Mark())
			latest, byOldMark = latest || kept.CA == keys.CA && kept.Rotations.Step == keys.Rotations.Step, byOldMark || stolen.Rotations.Step > 0
		}
		if !latest || byOldMark && holder == w.workers {
			t.Errorf("%s keeps the latest keys: %t; the first keys open later ones: %t", holder.Name, latest, byOldMark)
		}
	}
}
