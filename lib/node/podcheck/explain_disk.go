package podcheck

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"leadline/lib/base/reason"
	"leadline/lib/kube"
	"leadline/lib/kube/probes"
	"leadline/lib/kube/workload"
	"leadline/lib/machine/diagnose"
	"leadline/lib/node/containerd"
)

// readOnly blames a folder in which each new pod needs a place.
func (n Node) readOnly(_ context.Context, f failure) *reason.Reason {
	if f.pod.Addr.IsValid() {
		return nil
	}
	return cmp.Or(n.unwritableFolder(), diagnose.FailedWrite(workload.Plain(f.evidence)))
}

func (n Node) unwritableFolder() *reason.Reason {
	for _, folder := range []string{
		kube.KubeletRoot, kube.KubeletRoot + "/pods", containerd.Root, containerd.State, "/run/netns", "/run/leadline", "/var/log/pods", "/var/lib/cni",
	} {
		if cause := n.unwritable(folder, "new pods cannot start"); cause != nil {
			return cause
		}
	}
	return nil
}

// volumeFolder needs no failed pod, since it foretells that each one with a volume fails.
func (n Node) volumeFolder() *reason.Reason {
	return n.unwritable(kube.VolumeFolder, "local volumes fail")
}

// unwritable passes a folder that does not exist, since whoever needs it makes it.
func (n Node) unwritable(folder, loss string) *reason.Reason {
	// The final slash has the kernel refuse what is no folder.
	switch err := unix.Access(n.Paths.Host(folder)+"/", unix.W_OK); {
	case err == nil, errors.Is(err, unix.ENOENT):
		return nil
	case errors.Is(err, unix.EROFS):
		return reason.Blocked(diagnose.CodeUnwritable, "%s is read-only, so %s", folder, loss).WithFix("check its disk, and remount it read-write")
	default:
		return reason.Blocked(diagnose.CodeUnwritable, "cannot write in %s (%v), so %s", folder, err, loss).WithFix("make it a writable folder")
	}
}

// pressure says why kubelet refuses pods, if it does. Want of memory passes as it evicts; a full disk may not.
func (n Node) pressure(self *corev1.Node) *reason.Reason {
	condition := probes.Pressure(self)
	switch condition.Type {
	case "":
		return nil
	case corev1.NodeDiskPressure:
		if cause := n.fullDisk(); cause != nil {
			return cause
		}
		return reason.Waiting(diagnose.CodePressure, "kubelet refuses new pods for a few minutes after its disk was nearly full").WithDetail("%s", condition.Message)
	}
	return reason.Waiting(diagnose.CodePressure, "kubelet refuses new pods (%s): %s", condition.Type, condition.Message)
}

// fullDisk finds the threshold of kubelet's that a disk has passed.
func (n Node) fullDisk() *reason.Reason {
	var config struct{ EvictionHard, EvictionSoft map[string]string }
	if data, err := os.ReadFile(n.KubeletConfig); err != nil || json.Unmarshal(data, &config) != nil {
		return nil //nolint:nilerr // With no thresholds to read, it knows of no cause.
	}
	for _, disk := range []struct{ signal, folder string }{{"imagefs", containerd.Root}, {"nodefs", kube.KubeletRoot}} {
		var usage unix.Statfs_t
		if unix.Statfs(n.Paths.Host(disk.folder), &usage) != nil {
			continue
		}
		for _, thresholds := range []map[string]string{config.EvictionHard, config.EvictionSoft} {
			want, what := thresholds[disk.signal+".available"], "space"
			if !below(usage.Bavail*uint64(usage.Frsize), usage.Blocks*uint64(usage.Frsize), want) {
				if want, what = thresholds[disk.signal+".inodesFree"], "inodes"; !below(usage.Ffree, usage.Files, want) {
					continue
				}
			}
			return reason.Blocked(diagnose.CodePressure, "kubelet refuses new pods while %s has less than %s of %s free", disk.folder, want, what).
				WithFix("free up or add %s", what)
		}
	}
	return nil
}

// below takes a threshold as kubelet does: a quantity, or a percentage of the total.
func below(free, total uint64, threshold string) bool {
	if number, isShare := strings.CutSuffix(threshold, "%"); isShare {
		percent, err := strconv.ParseFloat(number, 64)
		return err == nil && float64(free) < float64(total)*percent/100
	}
	least, err := resource.ParseQuantity(threshold)
	return err == nil && total > 0 && int64(free) < least.Value()
}
