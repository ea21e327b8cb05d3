package node

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"leadline/lib/base/flags"
	"leadline/lib/base/reason"
	"leadline/lib/interfaces/cloudrel"
	"leadline/lib/interfaces/control"
	"leadline/lib/kube/drain"
	"leadline/lib/kube/localstorage"
)

// CodeVolumesOnMachine is local volumes on the own disk of a cloud's machine.
const CodeVolumesOnMachine reason.Code = "volumes-on-machine"

// volumeStorage is the Juju storage for local volumes.
const volumeStorage = "volumes"

func (n Node) volumeFolder() localstorage.Folder { return localstorage.Folder{Root: n.Root} }

// PlaceVolumes is the step that keeps the local volumes on the unit's storage, if it has any, and lists them for the master.
func (n Node) PlaceVolumes(ctx context.Context, self Self, cloud flags.Optional[cloudrel.Link]) (*control.Volumes, error) {
	placed := n.placeFolder(ctx, self.Name)
	if cause := reason.Of(placed); cause != nil && cause.Code == localstorage.CodeUnmounted {
		return nil, placed
	}
	held, err := n.volumeFolder().Volumes()
	if err = cmp.Or(placed, err); err == nil && cloud.Value.Offer.Managed && len(held.Folders) > 0 && !n.volumeFolder().OnStorage() {
		return held, reason.Note(CodeVolumesOnMachine, "its volumes would go with the machine").WithFix("juju add-storage %s volumes=20G", n.Unit.Unit)
	}
	return held, err
}

func (n Node) placeFolder(ctx context.Context, name string) error {
	if n.Event == volumeStorage+"-storage-detaching" {
		return n.vacateStorage(ctx, name)
	}
	locations, err := n.Storage(ctx, volumeStorage)
	if err != nil {
		return err
	}
	return n.volumeFolder().Place(append(locations, "")[0])
}

// vacateStorage ends the pods that write to storage which is being detached from a unit that stays.
// With the link gone, those that replace them cannot mount it.
func (n Node) vacateStorage(ctx context.Context, name string) error {
	folder := n.volumeFolder()
	if !folder.OnStorage() {
		return nil
	}
	if err := cmp.Or(folder.Release(), folder.Place("")); err != nil || !n.Services.Started(Kubelet) {
		return err
	}
	client, pods, err := evictable(ctx, n.Unit)
	if err == nil {
		pods, err = drain.Pinned(ctx, client, pods)
	}
	if err != nil {
		return err
	}
	// A pod that would not come back is left to its owner.
	writers := slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return metav1.GetControllerOf(&pod) == nil })
	ctx, cancel := context.WithTimeout(ctx, drainTimeout)
	defer cancel()
	return drain.Run(ctx, client, func(ctx context.Context) ([]corev1.Pod, error) {
		pods, err := drain.Pods(ctx, client, name)
		return slices.DeleteFunc(pods, func(pod corev1.Pod) bool {
			return !slices.ContainsFunc(writers, func(writer corev1.Pod) bool { return writer.UID == pod.UID })
		}), err
	}, drain.Consent{DeleteEmptyDirData: true})
}
