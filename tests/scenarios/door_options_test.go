//go:build scenario

package scenarios

import (
	"strings"
	"testing"

	"leadline/cmd/juju-leadline/model"
)

// wholeKubeletConfig has the fields that other installers write. The last four lines are not what the charm has.
const wholeKubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: 0.0.0.0
port: 10250
healthzBindAddress: 127.0.0.1
healthzPort: 10248
clusterDNS: [10.96.0.10]
clusterDomain: cluster.local
containerRuntimeEndpoint: ""
maxPods: 99
authorization: {mode: Webhook, webhook: {cacheAuthorizedTTL: 0s}}
authentication:
  anonymous: {enabled: false}
  webhook: {enabled: true, cacheTTL: 0s}
  x509:
    clientCAFile: /etc/kubernetes/pki/ca.crt
rotateCertificates: true
serverTLSBootstrap: true
`

// waitKubelet waits until machine-1's kubelet says that it runs with these settings.
func (c *cluster) waitKubelet(parts ...string) {
	c.t.Helper()
	c.eventually("kubelet's settings", unhurried, func() error {
		config, err := c.tryKubectl("get", "--raw", "/api/v1/nodes/machine-1/proxy/configz")
		return contains(config, err, parts...)
	})
	c.waitActive()
}

func TestLongDoorOptionsDoWhatTheySay(t *testing.T) {
	c := door(t)
	c.configure("kubernetes-worker", "kubelet-extra-args=eviction-hard=memory.available<200Mi system-reserved=cpu=100m port=10250",
		"proxy-extra-args=masquerade-all iptables-min-sync-period=3s")
	c.waitKubelet(`"memory.available":"200Mi"`, `"nodefs.available":"1Gi"`, `"imagefs.available":"1Gi"`, `"nodefs.inodesFree":"5%"`, `"imagefs.inodesFree":"5%"`,
		`"systemReserved":{"cpu":"100m","memory":"`, `"pid":"1000"`)
	c.wantIn(c.on(1, "curl --silent http://127.0.0.1:10249/configz | tr A-Z a-z"), `"masqueradeall":true`, `"minsyncperiod":"3s"`)

	kubelet := c.pids(1, "kubelet")
	c.configure("kubernetes-worker", "kubelet-extra-config={maxPods: 512}")
	c.waitStatus(worker0, model.Blocked, unhurried, "option kubelet-extra-config: maxPods 512 is over the 253 that node-cidr-mask-size 24 allows")
	c.juju("config", "kubernetes-worker", "kubelet-extra-config="+wholeKubeletConfig)
	c.waitStatus(worker0, model.Blocked, unhurried, "leave out authentication.x509.clientCAFile, rotateCertificates, serverTLSBootstrap")
	if now := c.pids(1, "kubelet"); now != kubelet {
		t.Errorf("refused options restarted kubelet: process %s, then %s", kubelet, now)
	}
	agreed, _, _ := strings.Cut(wholeKubeletConfig, "  x509:")
	c.juju("config", "kubernetes-worker", "kubelet-extra-config="+agreed)
	c.waitKubelet(`"maxPods":99`)

	defer c.forbidMessages("checkpoint", "keeps exiting", "rejects")()
	c.juju("config", "kubernetes-worker", "kubelet-extra-args=cpu-manager-policy=static reserved-cpus=0")
	c.waitKubelet(`"cpuManagerPolicy":"static"`, `"reservedSystemCPUs":"0"`)
	c.juju("config", "kubernetes-worker", "kubelet-extra-args=cpu-manager-policy=static reserved-cpus=1")
	c.waitKubelet(`"reservedSystemCPUs":"1"`)
	c.smokeTest()
	c.juju("config", "kubernetes-worker", "kubelet-extra-args=")
	c.waitKubelet(`"cpuManagerPolicy":"none"`)
	c.smokeTest()
}
