//go:build scenario

package scenarios

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"leadline/tests/lab"
)

// proxiedName is the switch, under a name that only the proxy knows.
const proxiedName = "registry.test"

// webProxy is an HTTP proxy that leads to proxiedName and nowhere else.
type webProxy struct {
	c   *cluster
	url string

	mu    sync.Mutex
	asked []string
}

func (c *cluster) serveProxy() *webProxy {
	p := &webProxy{c: c}
	p.url = c.serveHTTP(0, &http.Server{ReadHeaderTimeout: time.Minute, Handler: p})
	return p
}

// hosts returns all that it has been asked for.
func (p *webProxy) hosts() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.asked)
}

func (p *webProxy) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	p.mu.Lock()
	p.asked = append(p.asked, request.URL.Hostname())
	p.mu.Unlock()
	dial := func(ctx context.Context, network, _ string) (net.Conn, error) {
		return p.c.lab.Dial(ctx, network, net.JoinHostPort(lab.SwitchAddress, request.URL.Port()))
	}
	switch {
	case request.URL.Hostname() != proxiedName:
		http.Error(w, "not through this proxy", http.StatusForbidden)
	case request.Method != http.MethodConnect:
		forward := httputil.ReverseProxy{Rewrite: func(*httputil.ProxyRequest) {}, Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}
		forward.ServeHTTP(w, request)
	default:
		if far, err := dial(request.Context(), "tcp", ""); err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
		} else {
			tunnel(w, far)
		}
	}
}

func tunnel(w http.ResponseWriter, far net.Conn) {
	defer far.Close()
	near, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer near.Close()
	fmt.Fprint(near, "HTTP/1.1 200 OK\r\n\r\n")
	go func() { _, _ = io.Copy(far, near) }()
	_, _ = io.Copy(near, far) // Either end may hang up.
}

// TestLongOlderProxyKeys deploys under http-proxy and https-proxy, which Juju puts in each hook's
// environment, and which here also reach every service. The cluster is not among their exceptions.
func TestLongOlderProxyKeys(t *testing.T) {
	c := fresh(t, 2)
	proxy, r := c.serveProxy(), c.startRegistry()
	c.juju("model-config", "http-proxy="+proxy.url, "https-proxy="+proxy.url, "no-proxy="+lab.SwitchAddress)
	for machine := range lab.ID(2) {
		c.waitOn(machine, "grep "+proxy.url+" /etc/juju-proxy-systemd.conf")
		c.on(machine, "mkdir -p /etc/systemd/system.conf.d && ln -s /etc/juju-proxy-systemd.conf /etc/systemd/system.conf.d/ && systemctl daemon-reload")
		c.wantIn(c.on(machine, "systemctl show-environment"), proxy.url)
	}
	r.push("web:proxied", "web:direct")
	r.catalog("publish", "build/payloads/etcd.tar.zst")

	// etcd has no payload but the catalog's, which only the proxy leads to.
	c.juju("deploy", "./build/charms/leadline-etcd.charm", "etcd", "--base=ubuntu@22.04", "--to=0",
		"--config", "catalog="+registryName+"/catalog", "--config", "catalog-credentials="+r.secret)
	c.deployCharm("master", "kubernetes-master", "--to=0",
		"--config", fmt.Sprintf("registries=%s: {secret: %q}\n%s: {secret: %[2]q}", registryName, r.secret, registryHost))
	c.deployCharm("worker", "kubernetes-worker", "--to=1")
	c.juju("grant-secret", r.secret, "etcd,kubernetes-master,kubernetes-worker")
	c.juju("integrate", "kubernetes-master", "etcd")
	c.juju("integrate", "kubernetes-master", "kubernetes-worker")
	c.waitActive()
	c.smokeTest()
	c.wantPodFrom("proxied", registryName+"/web:proxied")
	c.wantPodFrom("direct", registryHost+"/web:direct")

	bucket := strings.Replace(c.startS3("leadline", "fathom-fathom"), lab.SwitchAddress, proxiedName, 1)
	secret := c.addSecret("s3", "access-key=leadline", "secret-key=fathom-fathom")
	c.juju("grant-secret", secret, "etcd")
	c.juju("config", "etcd", "s3-url="+bucket, "s3-credentials="+secret, "snapshot-interval=10s")
	c.wantIn(c.run("etcd/0", "snapshot")["s3"], "s3://backups/")
	c.eventually("the agent's own copy", unhurried, func() error {
		return contains(c.run("etcd/0", "list-snapshots")["s3"], nil, "scheduled")
	})

	// Juju's own agents may ask for names. All that is inside the cluster, or excepted, goes by address.
	for _, host := range proxy.hosts() {
		if _, err := netip.ParseAddr(host); err == nil {
			t.Errorf("the proxy was asked for %s", host)
		}
	}
}
