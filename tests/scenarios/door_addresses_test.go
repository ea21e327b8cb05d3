//go:build scenario

package scenarios

import (
	"context"
	"fmt"
	"net/netip"
	"testing"
	"time"

	"leadline/cmd/juju-leadline/model"
	"leadline/lib/base/pki"
	"leadline/lib/kube"
	"leadline/tests/lab"
)

// dropAddress has the switch do to a range what a cloud does to addresses that it has not given out.
func (c *cluster) dropAddress(prefix string) {
	c.t.Helper()
	dropped := netip.MustParsePrefix(prefix)
	c.filter(lab.Rule{From: dropped, Verdict: lab.Drop}, lab.Rule{To: dropped, Verdict: lab.Drop})
}

func TestLongDoorNamesABadAPIAddress(t *testing.T) {
	c := door(t)
	for _, bad := range []struct{ address, says string }{
		{"10.77.0.300", `option api-vip: "10.77.0.300" is not an IPv4 address`},
		{"10.77.0.12", "api-vip 10.77.0.12 is the address of kubernetes-worker/0"},
		{"192.168.9.9", "api-vip 192.168.9.9 is on no network of this master: choose one that is, or use loadbalancer-ips"},
		{lab.SwitchAddress, "api-vip 10.77.0.1 is taken by 02:77:00:00:00:01"},
	} {
		c.configure("kubernetes-master", "api-vip="+bad.address)
		c.waitStatus(master, model.Blocked, unhurried, bad.says)
		if held := c.on(0, "ip -4 -oneline address show dev eth0 | grep /32 || true"); held != "" {
			t.Fatalf("the master has taken %s", held)
		}
	}

	c.juju("config", "kubernetes-master", "api-vip= "+apiAddress+"/24\r\n")
	c.waitCalm("api-vip")
	file, _ := c.fetchKubeconfig()
	c.wantIn(c.kubectl("--kubeconfig", file, "cluster-info"), "https://"+apiAddress+":6443")

	c.dropAddress(apiAddress + "/32")
	c.waitStatus(master, model.Blocked, unhurried, "the network does not carry api-vip "+apiAddress, "loadbalancer-ips")
	c.filter()
	c.waitCalm("api-vip")

	c.juju("config", "kubernetes-master", "--reset", "api-vip")
	c.eventually("the address's end", unhurried, func() error {
		_, err := c.tryOn(0, "! ip -4 address | grep "+apiAddress)
		return err
	})
}

func TestLongDoorNamesABadPool(t *testing.T) {
	c := door(t)
	c.serveHello()
	c.helloCertificate()
	remove := c.create(balancerManifest("first"))
	c.waitStatus(master, model.Active, unhurried, "Service hello/first has no address: set load-balancer-cidrs")

	for _, bad := range []struct{ pool, says string }{
		{"10.77.0.0/24", "load-balancer-cidrs holds 10.77.0.11, the address of kubernetes-master/0"},
		{"10.77.0.0/29", "load-balancer-cidrs holds 10.77.0.1, the address of the machine 02:77:00:00:00:01"},
		{"10.96.0.0/28", "option load-balancer-cidrs: it overlaps service-cidr"},
	} {
		c.configure("kubernetes-master", "load-balancer-cidrs="+bad.pool)
		c.waitStatus(master, model.Blocked, unhurried, bad.says)
		if made := c.kubectl("get", "namespace", kube.PoolNamespace, "--ignore-not-found"); made != "" {
			t.Fatalf("a bad pool was set up: %s", made)
		}
	}

	c.juju("config", "kubernetes-master", "load-balancer-cidrs="+poolAddress)
	c.waitPage(c.visitorAt(poolAddress, nil, time.Second), "http://first", "hello-")
	c.waitCalm("Service")
	c.wantIn(c.run(master, "smoke-test")["steps"], "the pool has no free address")
	removeSecond := c.create(balancerManifest("second"))
	c.waitStatus(master, model.Blocked, unhurried, "the pool is used up, and Service hello/second waits: widen load-balancer-cidrs")
	c.juju("config", "kubernetes-master", "load-balancer-cidrs="+poolRange)
	c.waitPage(c.visitorAt("10.77.0.201", nil, time.Second), "http://second", "hello-")
	c.waitCalm("pool")
	c.smokeTest()

	// The master's own kube-proxy would hide this from an ordinary connection.
	c.dropAddress("10.77.0.200/30")
	c.waitStatus(master, model.Blocked, unhurried, "pool address 10.77.0.200:80 on machine-", "does not answer")
	c.wantIn(c.runFails(master, "smoke-test"), "step load-balancer failed", "does not answer from outside")
	c.filter(lab.Rule{Protocol: lab.TCP, Ports: lab.Port(kube.SpeakerPort), Verdict: lab.Drop}, lab.Rule{Protocol: lab.UDP, Ports: lab.Port(kube.SpeakerPort), Verdict: lab.Drop})
	c.waitStatus(master, model.Blocked, unhurried, "machine-1 and machine-2 both answer for", "allow 7946/tcp and udp")
	c.filter()
	c.waitCalm("answer")

	removeSecond()
	c.juju("config", "kubernetes-master", "--reset", "load-balancer-cidrs")
	c.waitStatus(master, model.Active, unhurried, "Service hello/first has no address")
	remove()
	c.waitGone("namespace/"+kube.PoolNamespace, "crd/ipaddresspools.metallb.io")
	c.waitCalm("add-on")
}

func (c *cluster) waitGone(objects ...string) {
	c.t.Helper()
	c.eventually(fmt.Sprint("the end of ", objects), unhurried, func() error {
		left, err := c.tryKubectl(append([]string{"get", "--ignore-not-found", "--output=name"}, objects...)...)
		if left != "" {
			return fmt.Errorf("%s is left", left)
		}
		return err
	})
}

const gatewayManifest = `apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: door, namespace: hello}
spec:
  gatewayClassName: leadline
  listeners:
    - {name: web, protocol: HTTP, port: 80, hostname: gateway.test}
    - {name: secure, protocol: HTTPS, port: 443, hostname: gateway.test, tls: {certificateRefs: [{name: gateway}]}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: door, namespace: hello}
spec:
  parentRefs: [{name: door}]
  rules: [{backendRefs: [{name: hello, port: 80}]}]
`

func otherClass(controller string) string {
	return "{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: theirs}, spec: {controller: " + controller + "}}"
}

func TestLongDoorIngressOnTheWorkers(t *testing.T) {
	c := door(t)
	c.serveHello()
	certificate := c.helloCertificate()
	removeClass := c.create(otherClass("k8s.io/ingress-nginx"))
	c.configure("kubernetes-master", "enable-ingress=true", "api-extra-args=service-node-port-range=20000-22767")
	c.waitStatus(master, model.Blocked, unhurried, "ingress controller theirs may need ports 80 and 443")
	c.waitGone("namespace/" + kube.IngressNamespace)
	removeClass()

	// The chart's Ingress names no class, and is older than the default one.
	for _, worker := range []lab.ID{1, 2} {
		c.waitPage(c.visitorAt(c.address(worker), certificate, time.Second), "https://"+helloHost, "hello-")
	}
	c.waitCalm("traefik")
	c.smokeTest()
	c.wantIn(c.kubectl("--namespace=hello", "get", "ingress"), c.address(1))
	c.wantIn(c.juju("status", "kubernetes-worker", "--format=json"), `"80/tcp"`, `"443/tcp"`, `"20000-22767/tcp"`, `"20000-22767/udp"`)
	c.wantIn(c.run(worker0, "open-firewall", "dry-run=true")["rules"], "-p tcp -m tcp --dport 20000:22767", "-p udp -m udp --dport 20000:22767")

	// One of the namespace's own users makes the Gateway.
	authority, err := pki.NewAuthority("gateway", time.Now())
	c.must(err)
	cert, key, err := authority.Issue(pki.Identity{Name: "gateway", Hosts: []string{"gateway.test"}}, time.Now())
	c.must(err)
	removeSecret := c.create(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: gateway, namespace: hello}, type: kubernetes.io/tls, stringData: {tls.crt: %q, tls.key: %q}}", cert, key))
	user, _ := c.fetchKubeconfig("--user=gate", "--role=edit", "--namespace=hello")
	c.cleanup(func(context.Context) error { _, err := c.tryRun(master, "user-delete", "name=gate"); return err })
	c.eventually("the Gateway", unhurried, func() error {
		_, err := c.tryExec(gatewayManifest, "kubectl", "--kubeconfig", user, "apply", "--filename=-")
		return err
	})
	c.kubectl("--namespace=hello", "wait", "--for=condition=Programmed", "gateway/door")
	for _, scheme := range []string{"http", "https"} {
		c.waitPage(c.visitorAt(c.address(2), []byte(authority.Cert), time.Second), scheme+"://gateway.test", "hello-")
	}
	removeSecret()
	c.kubectl("--namespace=hello", "delete", "gateway/door", "httproute/door")

	// A controller that comes later takes nothing away, and its own Ingresses are left to it.
	c.create(otherClass("k8s.io/ingress-nginx"))
	c.kubectl("--namespace=hello", "create", "ingress", "theirs", "--class=theirs", "--rule=theirs.test/*=hello:80")
	c.updateStatus(master)
	v := c.visitorAt(c.address(1), certificate, time.Second)
	c.must(v.get(t.Context(), "https://"+helloHost, "hello-"))
	c.must(v.get(t.Context(), "http://theirs.test", "404"))
	c.kubectl("--namespace=hello", "delete", "ingress", "theirs")

	c.configure("kubernetes-master", "load-balancer-cidrs="+poolRange)
	c.waitPage(c.visitorAt(poolAddress, certificate, time.Second), "https://"+helloHost, "hello-")

	c.juju("config", "kubernetes-master", "enable-ingress=false")
	c.waitGone("namespace/"+kube.IngressNamespace, "crd/gateways.gateway.networking.k8s.io", "ingressclass/"+kube.IngressClass)
	c.waitCalm("add-on")
}
