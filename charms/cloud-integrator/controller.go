package cloudintegrator

import (
	"context"
	"maps"
	"strings"

	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
	"leadline/lib/cloud"
	"leadline/lib/cloud/integrator"
	"leadline/lib/interfaces/cloudrel"
	"leadline/lib/juju"
)

const (
	// CodeTwoClusters is an integrator that is related to the masters of two clusters.
	CodeTwoClusters reason.Code = "cloud-two-clusters"
	// CodeNodePortsClosed is NodePorts that the cloud's load balancers cannot reach.
	CodeNodePortsClosed reason.Code = "node-ports-closed"
)

const configurationSecret juju.Secret[cloudrel.Configuration] = "cloud-controller"

// offeredController is the controller manager with the application that is to run it.
type offeredController struct {
	cloudrel.Controller
	masters string
}

// prepareController makes the cloud ready for its controller manager, and puts
// that one's configuration in a secret. It returns nil if there is none to offer.
func (c charm) prepareController(ctx context.Context, s *integrator.Survey) (*offeredController, error) {
	if s == nil {
		return nil, nil
	}
	options, err := s.ControllerOptions(ctx)
	if err != nil || !options.Wanted {
		return nil, err
	}
	cluster := cloud.Cluster{BalancerNetwork: options.BalancerNetwork, RouterTemplate: options.RouterTemplate}
	offer := offeredController{Controller: cloudrel.Controller{Cloud: string(s.Credentials.Kind), Image: options.Image, ProviderIDs: map[string]string{}}}
	for _, member := range s.Members.Units {
		// Whoever asks gets credentials, so a second application that asks gets nothing.
		if application := member.Unit.Application(); member.Cluster != "" && application != offer.masters {
			if offer.masters != "" {
				return nil, reason.Blocked(CodeTwoClusters, "%s and %s are both masters", offer.masters, application).WithFix("give each cluster its own integrator")
			}
			cluster.Name, offer.masters = member.Cluster, application
		}
		if host := s.Members.Host(member.Node.Addr); member.Node.Name != "" && s.Audit.Hosts[host].ProviderID != "" {
			cluster.Nodes = append(cluster.Nodes, cloud.NodeHost{Name: member.Node.Name, Host: host})
			offer.ProviderIDs[member.Node.Name] = s.Audit.Hosts[host].ProviderID
		}
	}
	if offer.masters == "" || len(cluster.Nodes) == 0 {
		return nil, nil
	}
	controller, err := s.Controller(ctx, cluster)
	if err != nil {
		return nil, err
	}
	if _, err := s.Apply(ctx, changeTimeout, controller.Changes); err != nil {
		return nil, err
	}
	maps.Copy(controller.Files, s.Credentials.Proxy.Environment())
	if offer.Secret, err = c.keepConfiguration(ctx, controller.Files); err != nil {
		return nil, err
	}
	offer.CA, offer.NoBalancers = strings.Join(s.Credentials.CACertificates, "\n"), controller.NoBalancers
	if unserved := s.Audit.Unserved(); len(unserved) > 0 && !controller.OpensNodePorts && controller.Note == nil {
		return &offer, reason.Note(CodeNodePortsClosed, "load balancers cannot reach %s", unserved[0].Traffic).WithFix("see audit-firewall")
	}
	return &offer, controller.Note.Err()
}

// keepConfiguration makes the secret hold these files. With none, it only empties one that exists.
func (c charm) keepConfiguration(ctx context.Context, files map[string]string) (juju.SecretID, error) {
	kept, exists, err := configurationSecret.Read(ctx, c.Hook)
	damaged := stored.Damaged(err)
	if damaged {
		exists, err = true, nil
	}
	wanted := cloudrel.Configuration{Files: files, Revision: kept.Revision + 1}
	switch {
	case err != nil || !exists && len(files) == 0:
		return "", err
	case !exists:
		return configurationSecret.Create(ctx, c.Hook, wanted)
	case damaged || !maps.Equal(kept.Files, files):
		if err := configurationSecret.Update(ctx, c.Hook, wanted); err != nil {
			return "", err
		}
	}
	return configurationSecret.ID(ctx, c.Hook)
}
