package cloudcontroller

import (
	"cmp"
	"fmt"
	"path"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
	"leadline/lib/interfaces/cloudrel"
)

// flavour is how one cloud's controller manager differs from the others.
type flavour struct {
	provider string
	image    string
	// command is for an image that may have no entry point.
	command []string
	env     []corev1.EnvVar
}

// tags are those of the images for one series of Kubernetes.
type tags struct{ gce, ec2, openstack string }

// publishedTags follow no formula: not every release has an image. An unlisted series gets the nearest's.
func publishedTags(minor uint) tags {
	const oldest = 32
	all := []tags{
		{gce: "v32.2.5", ec2: "v1.32.8", openstack: "v1.32.1"},
		{gce: "v33.4.0", ec2: "v1.33.4", openstack: "v1.33.1"},
		{gce: "v34.2.0", ec2: "v1.34.3", openstack: "v1.34.1"},
		{gce: "v35.0.8", ec2: "v1.35.2", openstack: "v1.35.0"},
		{gce: "v36.0.7", ec2: "v1.36.1", openstack: "v1.36.0"},
		{gce: "v37.0.1", ec2: "v1.37.0", openstack: "v1.37.1"},
	}
	return all[min(max(minor, oldest)-oldest, uint(len(all)-1))]
}

func (m Manager) flavour() (flavour, error) {
	release, err := version.ParseGeneric(m.Kubernetes)
	if err != nil {
		return flavour{}, fmt.Errorf("cannot choose the cloud controller's image: %w", err)
	}
	tag, key := publishedTags(release.Minor()), path.Join(cloudrel.ConfigFolder, cloudrel.KeyFile)
	switch m.Cloud {
	case "gce":
		f := flavour{provider: "gce", image: m.Image, env: []corev1.EnvVar{{Name: "GOOGLE_APPLICATION_CREDENTIALS", Value: key}}}
		if f.image == "" {
			f.image, f.command = "registry.k8s.io/cloud-provider-gcp/cloud-controller-manager:"+tag.gce, []string{"/cloud-controller-manager"}
		}
		return f, nil
	case "ec2":
		return flavour{
			provider: "aws", image: cmp.Or(m.Image, "registry.k8s.io/provider-aws/cloud-controller-manager:"+tag.ec2),
			// It would ask the metadata service at each start, for nothing that its files do not say.
			env: []corev1.EnvVar{{Name: "AWS_SHARED_CREDENTIALS_FILE", Value: key}, {Name: "AWS_EC2_METADATA_DISABLED", Value: "true"}},
		}, nil
	case "openstack":
		return flavour{
			provider: "openstack", image: cmp.Or(m.Image, "registry.k8s.io/provider-os/openstack-cloud-controller-manager:"+tag.openstack),
			command: []string{"/bin/openstack-cloud-controller-manager"},
		}, nil
	case "opennebula":
		return flavour{provider: "opennebula", image: cmp.Or(m.Image, "ghcr.io/opennebula/cloud-provider-opennebula:v0.1.2")}, nil
	}
	return flavour{}, reason.Blocked(stored.CodeFormatTooNew, "this charm has no controller manager for cloud %q", m.Cloud).WithFix("juju refresh to a newer charm")
}
