//go:build scenario

package scenarios

import (
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	corev1 "k8s.io/api/core/v1"

	"leadline/cmd/juju-leadline/model"
	"leadline/tests/standin"
	"leadline/tests/standin/ec2"
	"leadline/tests/standin/gce"
	"leadline/tests/standin/opennebula"
	"leadline/tests/standin/openstack"
)

// TestLongCloudControllers runs the clouds' own controller managers against the stand-ins:
// each for which build/tools/controllers has an image, named as option provider has it.
func TestLongCloudControllers(t *testing.T) {
	needLab(t)
	archives, _ := filepath.Glob(suite.lab.Built("tools", "controllers", "*.tar"))
	if len(archives) == 0 {
		t.Fatal("there is no controller's image: `make soak-cloud` builds AWS's")
	}
	trials := map[string]func(controllerTrial){"ec2": tryEC2, "gce": tryGCE, "opennebula": tryOpenNebula, "openstack": tryOpenStack}
	for _, archive := range archives {
		provider := strings.TrimSuffix(filepath.Base(archive), ".tar")
		t.Run(provider, func(t *testing.T) {
			if trials[provider] == nil {
				t.Fatalf("%s is named after no provider", archive)
			}
			trials[provider](controllerTrial{fresh(t, 2), provider, archive})
		})
	}
}

// controllerTrial is an empty model, and the controller to try in it.
type controllerTrial struct {
	*cluster
	provider, archive string
}

func tryEC2(c controllerTrial) {
	region := ec2.New(2)
	region.Forbids = "ec2:DescribeAvailabilityZones"
	c.integrate(region)
	c.waitStatus(master, model.Blocked, settleLimit, "node machine-0 keeps its uninitialized taint")
	c.wantIn(fmt.Sprint(c.run(master, "explain")), "DescribeAvailabilityZones", "UnauthorizedOperation")
	if taints := c.kubectl("get", "node", "machine-1", "--output=jsonpath={..taints}"); strings.Contains(taints, "uninitialized") {
		c.t.Errorf("a controller that has failed on the master is given the worker: %s", taints)
	}
	region.Edit(func(conduct *standin.Conduct) { conduct.Forbids = "" })
	c.nodesAreInitialised("aws:///lab-1a/i-1")
	c.serviceComesAndGoes(region, ".elb.test", `"i-1"`, func() {
		region.Edit(func(*standin.Conduct) {
			groups := region.Instances[1].Interface.Groups
			if nodes := region.Group(groups[len(groups)-1].ID); len(nodes.Ingress) != 1 {
				c.t.Errorf("the worker's group does not admit the load balancer: %s", standin.Dump(nodes))
			}
		})
	})
	if stalls := region.RemoveMachine(1); len(stalls) > 0 {
		c.t.Errorf("Juju could not delete %v with the worker's machine", stalls)
	}
}

func tryGCE(c controllerTrial) {
	project := gce.New(2)
	c.integrate(project)
	c.nodesAreInitialised("gce://" + gce.Project + "/" + gce.Zone + "/machine-1")
	c.serviceComesAndGoes(project, "192.0.2.", "instances/machine-1", c.smokesBalancer)
}

func tryOpenNebula(c controllerTrial) {
	one := opennebula.New(2)
	c.integrate(one)
	// The controller finds a node's VM by what its kubelet reports.
	uuids := strings.Fields(c.kubectl("get", "nodes", "--output=jsonpath={..systemUUID}"))
	one.Edit(func(*standin.Conduct) { one.VMs[0].UUID, one.VMs[1].UUID = uuids[0], uuids[1] })
	c.nodesAreInitialised("one://41")
	c.serviceComesAndGoes(one, "10.77.4.", "10.77.0.12", c.smokesBalancer)
}

func tryOpenStack(c controllerTrial) {
	project := openstack.New(2)
	project.Drivers = nil
	c.integrate(project, "load-balancer-network="+openstack.ExternalNetwork)
	c.nodesAreInitialised("openstack:///server-1")
	c.waitStatus(integrator, model.Active, unhurried, "OpenStack has no Octavia")
	c.juju("config", "kubernetes-master", "load-balancer-cidrs=10.77.0.64/30")
	c.eventually("the pool in its place", settleLimit, func() error {
		_, err := c.tryRun(master, "smoke-test")
		pools, poolErr := c.tryKubectl("get", "ipaddresspools", "--all-namespaces")
		return errors.Join(err, contains(pools, poolErr, "10.77.0.64"))
	})
	c.smokesBalancer()
	c.juju("config", "kubernetes-master", "--reset=load-balancer-cidrs")

	project.Edit(func(*standin.Conduct) { project.Drivers = []string{"ovn"} })
	c.updateStatus(integrator)
	c.serviceComesAndGoes(project, "192.0.2.", "10.77.0.12", c.smokesBalancer)
}

// integrate deploys on a cloud that is served under a name that only the model's proxy knows. That
// proxy opens no tunnel, so the controller must reach the API server without it.
func (c controllerTrial) integrate(cloud standin.Cloud, options ...string) {
	proxy := c.serveHTTP(0, &http.Server{Handler: cloud, ReadHeaderTimeout: time.Minute})
	c.juju("model-config", "juju-http-proxy="+proxy, "juju-https-proxy="+proxy)
	c.deploy("kubernetes-core", "--overlay", "./bundles/overlays/cloud.yaml")
	c.waitFor("a cluster", settleLimit, active(master, worker0))

	image := c.importImage(strings.TrimPrefix(proxy, "http://"))

	endpoint, fields := cloud.Access("http://cloud.test")
	var pairs []string
	for key, value := range fields {
		pairs = append(pairs, key+"="+value)
	}
	secret := c.addSecret("cloud-key", pairs...)
	c.juju("grant-secret", "cloud-key", "cloud-integrator")
	c.juju(append([]string{
		"config", "cloud-integrator", "provider=" + c.provider, "endpoint=" + endpoint, "region=lab-1", "credentials-secret=" + secret, "controller-image=" + image,
	}, options...)...)
	c.t.Cleanup(func() {
		if c.t.Failed() {
			log, err := c.tryOn(0, "tail -n 40 /var/log/pods/kube-system_leadline-cloud-controller-*/*/*.log | cut -c -600")
			c.section("the controller's log", log, err)
		}
	})
}

// importImage puts the controller's image on the master. GCE's asks a metadata
// service whatever its configuration says, so the image names the stand-in as that.
func (c controllerTrial) importImage(standIn string) (reference string) {
	image, err := tarball.ImageFromPath(c.archive, nil)
	c.must(err)
	file, err := image.ConfigFile()
	c.must(err)
	file.Config.Env = append(file.Config.Env, "GCE_METADATA_HOST="+standIn)
	image, err = mutate.Config(image, file.Config)
	c.must(err)
	tag, archive := name.MustParseReference("example.test/cloud-controller-manager:1"), filepath.Join(c.t.TempDir(), "controller.tar")
	c.must(tarball.WriteToFile(archive, tag, image))
	c.copyTo(0, archive, "/root/controller.tar")
	c.on(0, "ctr images import --local /root/controller.tar")
	return tag.String()
}

func (c controllerTrial) nodesAreInitialised(workerID string) {
	c.eventually("the worker initialised", settleLimit, func() error {
		node, err := c.tryNode("machine-1")
		if err == nil && (node.Spec.ProviderID != workerID || strings.Contains(fmt.Sprint(node.Spec.Taints), "uninitialized")) {
			err = fmt.Errorf("it has the ID %q and the taints %v", node.Spec.ProviderID, node.Spec.Taints)
		}
		return err
	})
	c.waitActive()
	c.waitNode("machine-1", "keeps its address", func(node *corev1.Node) bool {
		return strings.Contains(fmt.Sprint(node.Status.Addresses), "InternalIP 10.77.0.12")
	})
}

// serviceComesAndGoes wants a Service to get an address, and the cloud a load balancer with the worker behind it.
func (c controllerTrial) serviceComesAndGoes(cloud standin.Cloud, address, backend string, meanwhile func()) {
	c.kubectl("create", "service", "loadbalancer", "shop", "--tcp=80:8080")
	c.eventually("an address", settleLimit, func() error {
		given, err := c.tryKubectl("get", "service", "shop", "--output=jsonpath={.status.loadBalancer.ingress}")
		return errors.Join(contains(given, err, address), contains(cloud.Balancers(), nil, backend))
	})
	meanwhile()
	c.kubectl("delete", "service", "shop", "--timeout=2m")
	c.eventually("no load balancer left", unhurried, func() error {
		if left := cloud.Balancers(); left != "" {
			return errors.New(left)
		}
		return nil
	})
	for line := range strings.Lines(c.kubectl("--namespace=kube-system", "logs", "daemonset/leadline-cloud-controller")) {
		if strings.Contains(line, "is forbidden") || strings.Contains(line, "169.254.169.254") {
			c.t.Fatalf("the controller lacks a right, or asks a metadata service: %s", line)
		}
	}
}

func (c controllerTrial) smokesBalancer() {
	c.waitActive()
	c.wantIn(strings.Join(strings.Fields(c.run(master, "smoke-test")["steps"]), " "), "load-balancer passed")
}
