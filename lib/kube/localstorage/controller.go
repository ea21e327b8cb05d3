package localstorage

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"leadline/lib/base/reason"
	"leadline/lib/interfaces/control"
	"leadline/lib/kube"
)

const (
	// CodeStranded is volumes whose node has been removed.
	CodeStranded reason.Code = "volumes-stranded"
	// CodeMissing is a volume whose node does not hold its data.
	CodeMissing reason.Code = "volume-data-missing"

	// perHook bounds the replacements of one hook, each of which is seven requests.
	perHook = 50
)

// Controller keeps each PersistentVolume pointing at its data, during one hook of the leading master.
type Controller struct {
	Client kubernetes.Interface
	// Nodes are the cluster's, each with what it holds, or nil if that is unknown.
	Nodes map[string]*control.Volumes
	// volumes are as Reconcile has left them, if it has listed them.
	volumes []volume
	listed  bool
}

// Reconcile guards each volume that would mount without its data, and moves each whose data
// has turned up on another node. It reports whether it is worth calling again soon.
func (c *Controller) Reconcile(ctx context.Context) (again bool, err error) {
	unfinished := resume(ctx, c.Client)
	list, err := c.Client.CoreV1().PersistentVolumes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return false, fmt.Errorf("cannot list the volumes: %w", err)
	}
	for i := range list.Items {
		if v := (volume{&list.Items[i]}); v.node() != "" && v.folder() != "" && !v.discarded() {
			c.volumes = append(c.volumes, v)
		}
	}
	if c.listed = true; unfinished != nil {
		return false, unfinished
	}
	replaced := 0
	for i, v := range c.volumes {
		home, leaving, err := c.homeOf(ctx, v)
		if err != nil {
			return again, err
		}
		if again = again || leaving; home == v.node() && !v.unguarded() {
			continue
		}
		if replaced++; replaced > perHook {
			return true, reason.Working(CodeReplacing, "bringing the local volumes up to date, %d at a time", perHook)
		}
		next := v.successor(home)
		if err := (replacement{Old: v.UID, Next: next}).run(ctx, c.Client); err != nil {
			return again, err
		}
		c.volumes[i] = volume{next}
	}
	return again, nil
}

// Safe reports whether, after Reconcile, no node is known that would mount an empty folder in place of a volume's data.
func (c *Controller) Safe() bool {
	return c.listed && !slices.ContainsFunc(c.volumes, func(v volume) bool { return v.unguarded() && c.lacks(v) })
}

// homeOf returns the node on which a volume belongs. Leaving is set while it cannot
// move because its old Node is still there, whose pods may be writing.
func (c *Controller) homeOf(ctx context.Context, v volume) (home string, leaving bool, err error) {
	_, member := c.Nodes[v.node()]
	if member && !c.lacks(v) {
		return v.node(), false, nil
	}
	holders := c.holders(v)
	if len(holders) != 1 {
		return v.node(), false, nil
	}
	if !member {
		if _, err := c.Client.CoreV1().Nodes().Get(ctx, v.node(), metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return v.node(), true, err
		}
	}
	return holders[0], false, nil
}

func (c *Controller) holders(v volume) (nodes []string) {
	for node, held := range c.Nodes {
		if held != nil && slices.Contains(held.Folders, v.folder()) {
			nodes = append(nodes, node)
		}
	}
	slices.Sort(nodes)
	return nodes
}

// lacks reports whether a volume's own node is known not to hold its data.
func (c *Controller) lacks(v volume) bool {
	held := c.Nodes[v.node()]
	// The API drops the fraction of a second from a time.
	return held != nil && v.made().Add(time.Second).Before(held.Changed) && !slices.Contains(held.Folders, v.folder())
}

// Unmountable names the volumes that cannot mount, after Reconcile. It is a note while none is on a node of the cluster.
func (c *Controller) Unmountable() error {
	var missing, stranded []volume
	var lines []string
	for _, v := range c.volumes {
		switch _, member := c.Nodes[v.node()]; {
		case !v.claimed():
			continue
		case !member:
			stranded = append(stranded, v)
		case c.lacks(v):
			missing = append(missing, v)
		default:
			continue
		}
		line := fmt.Sprintf("%s of claim %s needs %s/%s on %s", v.Name, v.claim(), kube.VolumeFolder, v.folder(), v.node())
		if holders := c.holders(v); len(holders) > 1 {
			line += fmt.Sprintf("; %s each have a copy, so delete all but one", strings.Join(holders, " and "))
		}
		lines = append(lines, line)
	}
	var cause *reason.Reason
	if len(missing) > 0 {
		cause = reason.Blocked(CodeMissing, "no data on %s for claim %s", missing[0].node(), claims(missing)).
			WithFix("put its folder back, or delete the claim and its pod")
	}
	if len(stranded) > 0 {
		cause = cmp.Or(cause, reason.Note(CodeStranded, "claim %s is on removed node %s", claims(stranded), stranded[0].node()).
			WithFix("bring its data, or delete it"))
	}
	if cause == nil {
		return nil
	}
	const maxDetail = 8 << 10
	return cause.WithDetail("%s\nAttach the storage that holds a folder to a unit, or move the folder to any node. To start empty, delete the claim and its pod.",
		reason.Cut(strings.Join(lines, "\n"), maxDetail))
}

func claims(volumes []volume) string {
	if len(volumes) == 1 {
		return volumes[0].claim()
	}
	return fmt.Sprintf("%s (+%d)", volumes[0].claim(), len(volumes)-1)
}
