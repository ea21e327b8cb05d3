package ec2

import (
	"fmt"
	"io"
	"net/http"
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
	cloudtest.Contract{Open: Open, New: func(machines int) standin.Cloud { return fake.New(machines) }}.Test(t)
}

func TestGroups(t *testing.T) {
	region := fake.New(4)
	region.CutInternalTraffic()
	b := cloudtest.Serve(t, Open, region)
	b.WantGap("EC2 vpc-0123456789abcdef0 lacks an ingress group rule for 6443/tcp")
	const peers = "IpRanges=[{CidrIp=10.77.0.11/32},{CidrIp=10.77.0.12/31}]' "
	b.WantCommand("aws ec2 authorize-security-group-ingress --region lab-1 --group-id sg-model --ip-permissions 'IpProtocol=tcp,FromPort=6443,ToPort=6443," +
		peers + "'IpProtocol=tcp,FromPort=10250,ToPort=10250," + peers + "'IpProtocol=udp,FromPort=4789,ToPort=4789," + peers[:len(peers)-1])

	region.Groups[0].Ingress = []fake.Permission{{Protocol: "-1", Lists: []fake.List{{ID: "pl-1"}}}}
	b.WantDoubt("a prefix list in group juju-model")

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

	region.Groups[5].Description = "ours now"
	region.Groups[5].Egress = nil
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
	cloudtest.WantParts(t, controller.Files[cloudrel.ConfigFile], `KubernetesClusterID = "lab"`, `VPC = "`+fake.VPC, `Region = "lab-1"`)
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
	own.Ingress = append(own.Ingress, fake.Permission{Protocol: "icmp", From: "-1", To: "-1", Groups: []fake.GroupRef{{ID: "sg-model"}}})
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
