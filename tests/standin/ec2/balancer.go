package ec2

import (
	"encoding/xml"
	"fmt"
	"net/http"

	"leadline/tests/standin"
)

// balancerVersion marks a call to Elastic Load Balancing, which the controller manager makes.
const balancerVersion = "2012-06-01"

type availabilityZone struct {
	Name string `xml:"zoneName"`
	ID   string `xml:"zoneId"`
	Type string `xml:"zoneType"`
}

type subnet struct {
	ID   string `xml:"subnetId"`
	Zone string `xml:"availabilityZone"`
}

type routeTable struct {
	Main    bool   `xml:"associationSet>item>main"`
	Gateway string `xml:"routeSet>item>gatewayId"`
}

// describeLayout gives one zone with one public subnet.
func describeLayout(answer *reply) {
	answer.Zones = []availabilityZone{{Name: zone, ID: "lab1-az1", Type: "availability-zone"}}
	answer.Subnets, answer.RouteTables = []subnet{{ID: Subnet, Zone: zone}}, []routeTable{{Main: true, Gateway: "igw-1"}}
}

// balancer is a Classic Load Balancer with one listener.
type balancer struct {
	Name      string `xml:"LoadBalancerName"`
	DNSName   string
	Listener  listener  `xml:"ListenerDescriptions>member>Listener"`
	Subnets   []string  `xml:"Subnets>member"`
	Groups    []string  `xml:"SecurityGroups>member"`
	Instances []backend `xml:"Instances>member"`
	Check     string    `xml:"HealthCheck>Target"`
}

type listener struct{ Protocol, LoadBalancerPort, InstanceProtocol, InstancePort string }

type backend struct {
	ID string `xml:"InstanceId"`
}

func (c *Cloud) serveBalancer(w http.ResponseWriter, action string, f form) {
	var result struct {
		XMLName   xml.Name
		Balancers []*balancer `xml:"LoadBalancerDescriptions>member"`
	}
	name := f.Get("LoadBalancerName") + f.Get("LoadBalancerNames.member.1")
	switch b := c.balancers[name]; {
	case action == "CreateLoadBalancer":
		given := func(field string) string { return f.Get("Listeners.member.1." + field) }
		c.balancers[name] = &balancer{
			Name: name, DNSName: name + ".elb.test", Subnets: f.list("Subnets.member.%d"), Groups: f.list("SecurityGroups.member.%d"),
			Listener: listener{given("Protocol"), given("LoadBalancerPort"), given("InstanceProtocol"), given("InstancePort")},
		}
	case b == nil:
		http.Error(w, "<ErrorResponse><Error><Type>Sender</Type><Code>LoadBalancerNotFound</Code></Error></ErrorResponse>", http.StatusBadRequest)
		return
	case action == "DescribeLoadBalancers":
		result.Balancers = append(result.Balancers, b)
	case action == "ConfigureHealthCheck":
		b.Check = f.Get("HealthCheck.Target")
	case action == "RegisterInstancesWithLoadBalancer":
		for _, id := range f.list("Instances.member.%d.InstanceId") {
			b.Instances = append(b.Instances, backend{id})
		}
	case action == "DeleteLoadBalancer":
		delete(c.balancers, name)
	}
	// Attributes and tags are taken, and not kept.
	result.XMLName.Local = action + "Result"
	text, _ := xml.Marshal(result) // It has only text.
	fmt.Fprintf(w, "<%sResponse>%s</%[1]sResponse>", action, text)
}

// Balancers implements part of standin.Cloud.
func (c *Cloud) Balancers() string { return standin.Listed(&c.Server, c.balancers) }
