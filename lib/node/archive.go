package node

import (
	"context"
	"fmt"
	"os"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/reason"
	"leadline/lib/juju"
)

// ImagesResource is the name of the Juju resource with the operator's images.
const ImagesResource = "images"

// CodeArchive is that resource, while it is being imported or if it cannot be.
const CodeArchive reason.Code = "images-resource"

// importImages has the agent keep the operator's images in containerd.
func (n Node) importImages(ctx context.Context) error {
	file, err := n.KeptResource(ctx, ImagesResource)
	if err != nil {
		return err
	}
	var archive agentapi.Archive
	if file != "" {
		info, err := os.Stat(file)
		if err != nil {
			return err
		}
		// Juju leaves the file alone unless its content has changed.
		archive = agentapi.Archive{File: file, Stamp: fmt.Sprintf("%d-%d", info.Size(), info.ModTime().UnixNano())}
	}
	same := true
	report, err := n.UpdatePlan(ctx, func(plan *agentapi.Plan) { same, plan.Archive = plan.Archive == archive, archive })
	switch {
	case err != nil || file == "":
		return err
	case report.Archive.Known:
		return n.Gravest(report.Archive.Causes...)
	case same && n.Last.Status.State == juju.Active:
		return nil // The agent has only restarted.
	}
	return reason.Waiting(CodeArchive, "containerd is importing the resource %s", ImagesResource)
}
