package ec2

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"

	"leadline/lib/base/options"
	"leadline/lib/cloud"
	"leadline/lib/interfaces/cloudrel"
	"leadline/tests/cloudtest"
	"leadline/tests/standin"
	fake "leadline/tests/standin/ec2"
)

func TestContract(t *testing.T) {
	// The contract's stranger is the fourth machine.
	const stranger = 3
	for name, layout := range map[string]func(*fake.Cloud){
		"Juju's machines": func(c *fake.Cloud) { c.MoveToAnotherModel(stranger) },
		"manual machines": func(c *fake.Cloud) { c.MakeManual(0, 1, 2, stranger) },
		"some of each":    func(c *fake.Cloud) { c.MakeManual(2, stranger) },
	} {
		t.Run(name, func(t *testing.T) {
			cloudtest.Contract{Open: Open, New: func(machines int) standin.Cloud {
				region := fake.New(machines)
				if machines == stranger+1 {
					layout(region)
				}
				return region
			}}.Test(t)
		})
	}
}

func TestJujuRemovesAMachineWithoutAStall(t *testing.T) {
	region := fake.New(4)
	region.MakeManual(3)
	region.CutInternalTraffic()
	b := cloudtest.Serve(t, Open, region)
	b.Members = 4
	b.Repair(cloud.Everything)
	b.Controller()
	b.WantGap("")
	if stalls := region.RemoveMachine(2); len(stalls) > 0 {
		t.Errorf("Juju cannot delete %v", stalls)
	}
	b.Members = 2
	if b.Follow(); strings.Contains(region.State(), "eni-2") || strings.Contains(region.State(), "10.77.0.13") {
		t.Errorf("something of the machine is left in %s", region.State())
	}
	b.WantGap("")
}

// The first release gave Juju's machines the groups that manual ones have.
func TestSharedGroupsAreReplacedWithNothingClosedMeanwhile(t *testing.T) {
	region := fake.New(3)
	region.CutInternalTraffic()
	share := func(id, name string, admits string, tags ...fake.Tag) {
		region.Groups = append(region.Groups, &fake.Group{
			ID: id, Name: name, Description: cloudtest.Owner().Mark(), VPC: fake.VPC, Tags: tags,
			Ingress: []fake.Permission{{Protocol: "-1", Groups: []fake.GroupRef{{ID: admits}}}},
		})
		for _, instance := range region.Instances {
			instance.Interface.Groups = append(instance.Interface.Groups, fake.GroupRef{ID: id, Name: name})
		}
	}
	share("sg-repair", cloudtest.Owner().Name(), "sg-repair")
	share("sg-nodes", cloudtest.Owner().Name()+"-nodes", "sg-balancer", fake.Tag{Key: "kubernetes.io/cluster/lab", Value: "shared"})
	b := cloudtest.Serve(t, Open, region)
	admitsBalancer := func(ref fake.GroupRef) bool {
		return strings.Contains(standin.Dump(region.Group(ref.ID).Ingress), "sg-balancer")
	}
	apply := func(changes []cloud.Change, err error) {
		for _, change := range changes {
			err = cmp.Or(err, change.Apply(t.Context()))
			shutsOut := func(i *fake.Instance) bool { return !slices.ContainsFunc(i.Interface.Groups, admitsBalancer) }
			if b.WantGap(""); slices.ContainsFunc(region.Instances, shutsOut) {
				t.Errorf("%q shuts the load balancer out", change.Summary)
			}
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	apply(b.Audit().Follow())
	controller, err := b.TryController("")
	apply(controller.Changes, err)
	if stalls := region.RemoveMachine(2); len(stalls) > 0 || region.Group("sg-repair") != nil || region.Group("sg-nodes") != nil {
		t.Errorf("Juju cannot delete %v, and the cloud holds %s", stalls, region.State())
	}
}

func TestCommandsAddNoRuleThatJujuRevokes(t *testing.T) {
	const authorize = "aws ec2 authorize-security-group-ingress --region lab-1 --ip-permissions "
	rules := func(peers string) string {
		return fmt.Sprintf("'IpProtocol=tcp,FromPort=6443,ToPort=6443,%s' 'IpProtocol=tcp,FromPort=10250,ToPort=10250,%[1]s' 'IpProtocol=udp,FromPort=4789,ToPort=4789,%[1]s'", peers)
	}
	region := fake.New(3)
	region.CutInternalTraffic()
	b := cloudtest.Serve(t, Open, region)
	b.WantCommand(authorize + rules("UserIdGroupPairs=[{GroupId=sg-model}]") + " --group-id sg-model")

	region.MakeManual(2)
	region.CutInternalTraffic()
	ranges := rules("IpRanges=[{CidrIp=10.77.0.11/32},{CidrIp=10.77.0.12/31}]")
	b.WantCommand(authorize + ranges + " --group-id sg-own")
	b.WantCommand(authorize + ranges + ` --group-id "$GROUP"`)
	audit := b.Audit()
	if commands := fmt.Sprint(audit.Suggest(audit.Gaps()), audit.Suggest(audit.Unserved())); strings.Contains(commands, "--group-id sg-m") {
		t.Errorf("a group of Juju's is edited in %s", commands)
	}
}

func TestGroups(t *testing.T) {
	region := fake.New(4)
	region.MoveToAnotherModel(3)
	region.CutInternalTraffic()
	b := cloudtest.Serve(t, Open, region)
	b.WantGap("EC2 vpc-0123456789abcdef0 lacks an ingress group rule for 6443/tcp")

	region.Groups[0].Ingress = []fake.Permission{{Protocol: "-1", Lists: []fake.List{{ID: "pl-1"}}}}
	b.WantDoubt("a prefix list in group " + fake.ModelGroup)

	region.Groups[0].Ingress = []fake.Permission{{Protocol: "-1", Ranges: []fake.Range{{CIDR: standin.Subnet}}}}
	b.WantGap("")
	for _, group := range region.Groups {
		group.Egress = nil
	}
	b.WantGap("EC2 vpc-0123456789abcdef0 lacks an egress group rule for 6443/tcp")
	b.Repair(cloud.Everything)
	b.Controller()
	b.WantGap("")
	if b.Reaches(0, 3, cloud.Port(cloud.TCP, 443)) {
		t.Error("the new groups let out what the machines' own do not")
	}

	repairs := region.Group(region.Instances[0].Interface.Groups[2].ID)
	repairs.Description, repairs.Egress = "ours now", nil
	_, err := b.TryRepair(t.Context(), cloud.Everything)
	cloudtest.WantReason(t, err, cloud.CodeCannotRepair, "is someone else's")

	b.Credentials.Region = ""
	_, err = b.TryAudit(t.Context())
	cloudtest.WantReason(t, err, options.CodeInvalid, "region")
}

func TestNetworkACLs(t *testing.T) {
	region := fake.New(3)
	b := cloudtest.Serve(t, Open, region)
	deny := fake.Entry{Number: 90, Protocol: "6", Action: "deny", CIDR: standin.Subnet, Ports: &fake.PortRange{From: 6443, To: 6443}}
	region.ACLs[0].Entries = append(region.ACLs[0].Entries, deny)
	b.WantGap("")

	region.Instances[2].Interface.Subnet, region.ACLs = "subnet-b", append(region.ACLs, fake.OpenACL("subnet-b"))
	b.WantGap("acl-subnet-a #90 in EC2 vpc-0123456789abcdef0 denies 6443/tcp")
	if made := b.Repair(cloud.Everything); len(made) > 0 {
		t.Errorf("no group can override an ACL, yet a repair made %v", made)
	}

	deny.Egress, deny.Ports = true, &fake.PortRange{From: 32768, To: 65535}
	region.ACLs[0].Entries[4] = deny
	b.WantGap("acl-subnet-a #90 in EC2 vpc-0123456789abcdef0 denies replies from 6443/tcp")
}

func TestController(t *testing.T) {
	region := fake.New(3)
	theirs := []fake.Tag{{Key: "kubernetes.io/cluster/lab", Value: "owned"}}
	region.Instances[1].Tags, region.Groups[2].Tags = theirs, theirs
	before := region.State()
	b := cloudtest.Serve(t, Open, region)
	controller := b.Controller()
	cloudtest.WantParts(t, controller.Files[cloudrel.ConfigFile], `KubernetesClusterID = "lab"`, `VPC = "`+fake.VPC, `Region = "lab-1"`,
		"Service = \"Elastic Load Balancing\"\nRegion = \"lab-1\"\nURL = \""+b.Credentials.Endpoint)
	cloudtest.WantParts(t, controller.Files[cloudrel.KeyFile], "aws_secret_access_key = the/lab+key\n")
	cloudtest.WantParts(t, b.Audit().Hosts[1].ProviderID, "aws:///lab-1a/i-1")
	cloudtest.WantParts(t, fmt.Sprint(region.Instances[0].Tags, region.Groups[4].Tags), "[{kubernetes.io/cluster/lab shared} ", "[{kubernetes.io/cluster/lab shared}]")
	if first, second := region.Instances[0].Interface.Groups, region.Instances[1].Interface.Groups; len(first) != 3 || len(second) != 2 {
		t.Errorf("want one tagged group on each node, got %v and %v", first, second)
	}
	if b.Purge(cloud.ControllerTags); region.State() != before {
		t.Errorf("a purge left %s", region.State())
	}
}

func TestFollowingAnOperatorsRuleOpensOnlyItsProtocol(t *testing.T) {
	region := fake.New(3)
	region.CutInternalTraffic()
	b := cloudtest.Serve(t, Open, region)
	b.Repair(cloud.ClusterPorts)
	own := region.Groups[4]
	own.Ingress = append(own.Ingress, fake.Permission{Protocol: "icmp", From: "-1", To: "-1", Groups: []fake.GroupRef{{ID: "sg-machine1"}}})
	b.Follow()
	if again := b.Follow(); len(again) > 0 || b.Reaches(1, 2, cloud.Port(cloud.TCP, 8080)) {
		t.Errorf("following again made %v, and the cloud holds %s", again, region.State())
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

// net/http drains a body that it has sent, and by then a quick answer may have had the SDK close it.
func TestABodyThatTheSDKHasClosedDrainsWithoutError(t *testing.T) {
	var sent io.Reader
	client := plainBodies{&http.Client{Transport: roundTripper(func(request *http.Request) (*http.Response, error) {
		sent = request.Body
		return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
	})}}
	api := sdk.New(sdk.Options{Region: "lab-1", BaseEndpoint: new("http://127.0.0.1:1"), HTTPClient: client, Credentials: aws.AnonymousCredentials{}})
	if _, err := api.DescribeInstances(t.Context(), nil); err != nil {
		t.Fatal(err)
	}
	if _, err := io.Copy(io.Discard, sent); err != nil {
		t.Error(err)
	}
}

func TestAmazonsOwnEndpointIsNotGivenToTheLoadBalancers(t *testing.T) {
	p := provider{client: sdk.New(sdk.Options{BaseEndpoint: new("https://ec2.eu-west-1.amazonaws.com")})}
	if sections := p.overrides(); !strings.Contains(sections, `"EC2"`) || strings.Contains(sections, "Load Balancing") {
		t.Errorf("got %s", sections)
	}
}
