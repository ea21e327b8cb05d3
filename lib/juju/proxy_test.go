package juju_test

import (
	"testing"

	"leadline/lib/juju"
)

func TestTheOlderProxyKeysComeWithTheirOwnExceptions(t *testing.T) {
	const squid, jujusDefault = "http://squid:3128", "127.0.0.1,localhost,::1"
	for name, test := range map[string]struct {
		vars map[string]string
		want juju.Proxy
	}{
		"juju-https-proxy": {
			map[string]string{"JUJU_CHARM_HTTPS_PROXY": squid, "JUJU_CHARM_NO_PROXY": "10.0.0.0/8"},
			juju.Proxy{HTTPS: squid, Exceptions: "10.0.0.0/8"},
		},
		"https-proxy": {
			map[string]string{"HTTPS_PROXY": squid, "NO_PROXY": ".lan", "JUJU_CHARM_NO_PROXY": jujusDefault},
			juju.Proxy{HTTPS: squid, Exceptions: ".lan"},
		},
		"http-proxy": {map[string]string{"HTTP_PROXY": squid, "JUJU_CHARM_NO_PROXY": jujusDefault}, juju.Proxy{HTTP: squid}},
		"an operator's shell, in juju exec": {
			map[string]string{"HTTP_PROXY": "http://mine", "JUJU_CHARM_HTTPS_PROXY": squid},
			juju.Proxy{HTTPS: squid},
		},
	} {
		t.Run(name, func(t *testing.T) {
			equal(t, juju.ReadEnv(func(name string) string { return test.vars[name] }).Proxy, test.want)
		})
	}
}

func TestProxysEnvironment(t *testing.T) {
	equal(t, juju.Proxy{Exceptions: "localhost"}.Environment("10.244.0.0/16"), nil)
	equal(t, juju.Proxy{HTTPS: "squid:3128", Exceptions: "localhost"}.Environment("10.244.0.0/16", ".svc"),
		map[string]string{"HTTP_PROXY": "", "HTTPS_PROXY": "squid:3128", "NO_PROXY": "10.244.0.0/16,.svc,localhost"})
}
