// Command standin-controller is Kubernetes' own cloud controller manager, which
// the clouds' are built on, over a cloud that does nothing. The scenarios run it
// to try the charm's flags, RBAC and taints. It is in no payload.
package main

import (
	"context"
	"errors"
	"os"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/api"
	"k8s.io/cloud-provider/app"
	"k8s.io/cloud-provider/app/config"
	"k8s.io/cloud-provider/fake"
	"k8s.io/cloud-provider/names"
	"k8s.io/cloud-provider/options"
	"k8s.io/component-base/cli"
	"k8s.io/component-base/cli/flag"
	"k8s.io/klog/v2"
)

// unknownLabel marks a Node whose machine the cloud does not find.
const unknownLabel = "unknown-to-cloud"

// cloud takes its load balancers from the library's fake, which gives each the same address.
type cloud struct{ *fake.Cloud }

func (c cloud) InstancesV2() (cloudprovider.InstancesV2, bool) { return c, true }

func (cloud) InstanceMetadata(_ context.Context, node *corev1.Node) (*cloudprovider.InstanceMetadata, error) {
	if _, unknown := node.Labels[unknownLabel]; unknown {
		return nil, errors.New("no such instance")
	}
	return &cloudprovider.InstanceMetadata{ProviderID: node.Spec.ProviderID, NodeAddresses: []corev1.NodeAddress{
		{Type: corev1.NodeInternalIP, Address: node.Annotations[api.AnnotationAlphaProvidedIPAddr]},
	}}, nil
}

func main() {
	defaults, err := options.NewCloudControllerManagerOptions()
	if err != nil {
		klog.Fatal(err)
	}
	open := func(*config.CompletedConfig) cloudprovider.Interface {
		return cloud{&fake.Cloud{ExternalIP: []byte{192, 0, 2, 1}}}
	}
	os.Exit(cli.Run(app.NewCloudControllerManagerCommand(defaults, open, app.DefaultInitFuncConstructors, names.CCMControllerAliases(), flag.NamedFlagSets{}, wait.NeverStop)))
}
